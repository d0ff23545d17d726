#!/bin/bash
set -euo pipefail
gcc -O2 -fomit-frame-pointer -fuse-ld=lld -fPIC -shared lib.c -o libwork.so
gcc -O2 -fomit-frame-pointer -fuse-ld=lld main.c -L. -lwork -Wl,-rpath,\$ORIGIN -o run
