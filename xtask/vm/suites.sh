#!/bin/sh
# suites.sh SUITE...: runs in a guest. It runs the tests whose names match a line of the file
# `runnable` and one of `wanted`, but none of `unwanted`. All hold regular expressions. The cases in
# the module `host_only` need programs that a guest lacks.
export STACKPULSE_GUEST=1

status=0
for suite in "$@"; do
    "deps/$suite" --list >all || exit
    sed -n 's/: test$//p' all | grep -Ef runnable | grep -Ef wanted | grep -vEf unwanted |
        grep -v ::host_only:: >chosen
    while read -r name; do
        found=1
        if "deps/$suite" --exact "$name" </dev/null >output; then
            echo "ok: $name"
        else
            cat output; echo "FAILED: $name"; status=1
        fi
    done <chosen
done
[ -n "${found:-}" ] || { echo 'no test has such a name' >&2; exit 1; }
exit $status
