#!/bin/bash
set -euo pipefail
gcc -O2 -shared -fPIC pool.c -o libplain.so
gcc -O2 -shared -fPIC -DSIZED pool.c -o libsized.so
gcc -O2 -g main.c -o run
