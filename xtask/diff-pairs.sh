#!/bin/sh
# Measures how often `diff --fail-over 5%` fails 40 pairs of equal runs, and 40 with a fifth more work.
# Run it as root on a quiet machine: diff-pairs.sh PROGRAM [OPTION OF record...]
set -eu
program=$(realpath "$1")
shift
pairs=${PAIRS:-40}
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cc -O1 -o "$folder/slower" "$(dirname "$0")/../tests/workloads/slower.c"
cd "$folder"
mkdir base equal slow

# The size of the work that takes 0.8 s here.
start=$(date +%s%N)
./slower 0.5 0.5 0.5
size=$(awk "BEGIN { print 0.5 * 0.8e9 / $(($(date +%s%N) - start)) }")
more=$(awk "BEGIN { print 1.2 * $size }")

for pair in $(seq "$pairs"); do
    for side in base equal slow; do
        work=$size
        [ $side != slow ] || work=$more
        "$program" record "$@" -o "$side/$pair.spool" -- ./slower "$work" "$work" "$work" 2>log ||
            { cat log; exit 1; }
    done
done

failures() {
    count=0
    for pair in $(seq "$pairs"); do
        status=0
        "$program" diff "base/$pair.spool" "$1/$pair.spool" --fail-over 5% >/dev/null || status=$?
        [ $status = 0 ] || [ $status = 3 ] || exit 1
        count=$((count + status / 3))
    done
    echo $count
}
false_alarms=$(failures equal)
caught=$(failures slow)
"$program" diff base equal | grep -e '^Total' -e 'vary by'
echo "Of $pairs pairs, $false_alarms equal ones failed, and $caught slower ones."
[ $((20 * false_alarms)) -le "$pairs" ] && [ $((20 * (pairs - caught))) -le "$pairs" ]
