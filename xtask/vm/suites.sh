#!/bin/sh
# suites.sh SUITE...: runs in a guest. It runs the tests whose names match a line of the file
# `runnable` and one of `wanted`. Both hold regular expressions.
export STACKPULSE_GUEST=1
for suite in "$@"; do
    "deps/$suite" --list >all || exit
    sed -n 's/: test$//p' all | grep -Ef runnable | grep -Ef wanted >chosen
    [ -s chosen ] || continue
    xargs "deps/$suite" --test-threads 1 --nocapture --exact <chosen || failed=1
    found=1
done
[ -n "${found:-}" ] || { echo 'no test has such a name' >&2; exit 1; }
exit "${failed:-0}"
