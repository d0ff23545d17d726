#!/bin/bash
set -euo pipefail
for colour in red blue green; do
    gcc -O2 -g -fomit-frame-pointer -fPIC -shared -nostdlib -Wl,-e,entry -Dleaf="${colour}_leaf" \
        library.c -o "lib$colour.so"
done
gcc -O2 -fomit-frame-pointer main.c -o run
/usr/bin/python3 pack.py app.zip libred.so libblue.so
/usr/bin/python3 pack.py run libgreen.so
rm lib*.so
