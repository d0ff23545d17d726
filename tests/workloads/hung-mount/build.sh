#!/bin/bash
set -euo pipefail
gcc -O2 -g -fPIC -fno-semantic-interposition -shared lib.c -o lib.so
gcc -O2 -g main.c -o run
