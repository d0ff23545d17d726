#!/bin/bash
set -euo pipefail
echo '#include "burn.h"
FRAME void work(long turns) { SPIN(turns); }' | gcc -O2 -g -fPIC -shared -x c - -o lib.so
gcc -O2 -g main.c -o run
