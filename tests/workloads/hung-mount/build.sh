#!/bin/bash
set -euo pipefail
gcc -O2 -g -fPIC -shared lib.c -o lib.so
gcc -O2 -g main.c -o run
