#!/bin/sh
# Runs each program in bin.
set -e
for program in bin/*; do
    if [ -x "$program" ] && [ -f "$program" ]; then "$program" "$@"; fi
done
