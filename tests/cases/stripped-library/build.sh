#!/bin/bash
set -euo pipefail
gcc -O2 -fomit-frame-pointer -fno-toplevel-reorder -fPIC -shared -s lib.c -o libwork.so
gcc -O2 -fomit-frame-pointer main.c -L. -lwork -Wl,-rpath,\$ORIGIN -o run
