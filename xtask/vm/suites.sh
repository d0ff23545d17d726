#!/bin/sh
# suites.sh SUITE...: runs in a guest. It runs the tests whose names match a line of the file
# `runnable` and one of `wanted`. Both hold regular expressions. Each test gets a line with its
# verdict. The exit code tells only whether they could be run.
export STACKPULSE_GUEST=1

for suite in "$@"; do
    "deps/$suite" --list >all || exit
    sed -n 's/: test$//p' all | grep -Ef runnable | grep -Ef wanted >chosen
    while read -r name; do
        found=1
        if "deps/$suite" --exact "$name" </dev/null >output 2>&1; then
            echo "ok: $name"
        else
            cat output; echo "FAILED: $name"
        fi
    done <chosen
done
[ -n "${found:-}" ] || { echo 'no test has such a name' >&2; exit 1; }
