#!/bin/bash
set -euo pipefail
gcc -O2 -fomit-frame-pointer -fPIC -shared library.c -o libprotected.so
for copy in writable remapped unloaded late; do cp libprotected.so "lib$copy.so"; done
gcc -O2 -g -fomit-frame-pointer -fno-toplevel-reorder -fno-reorder-functions main.c -o run
