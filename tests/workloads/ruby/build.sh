#!/bin/bash
set -euo pipefail
gcc -O2 -fno-optimize-sibling-calls -shared -fPIC relay.c -o relay.so
for version in 3.1 3.2 4.0; do
    gcc -O1 -rdynamic -DMAJOR="${version%.*}" -DMINOR="${version#*.}" damaged.c -o "damaged-$version"
done
