#!/bin/sh
# suites.sh SUITE...: runs in a guest. It runs the tests whose names match a line of the file
# `runnable` and one of `wanted`. Both hold regular expressions.
export STACKPULSE_GUEST=1

# Samples are drawn by chance, so a test has three tries. Every failure is shown.
passes() {
    for try in 1 2 3; do
        if "deps/$1" --exact "$2" </dev/null >output 2>&1; then echo "ok: $2"; return; fi
        cat output; echo "try $try has failed: $2"
    done
    return 1
}

for suite in "$@"; do
    "deps/$suite" --list >all || exit
    sed -n 's/: test$//p' all | grep -Ef runnable | grep -Ef wanted >chosen
    while read -r name; do
        found=1
        passes "$suite" "$name" || { echo "FAILED: $name"; failed=1; }
    done <chosen
done
[ -n "${found:-}" ] || { echo 'no test has such a name' >&2; exit 1; }
exit "${failed:-0}"
