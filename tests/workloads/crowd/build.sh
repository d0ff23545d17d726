#!/bin/bash
set -euo pipefail
gcc -O2 -g -fPIC -shared lib.c -o lib.so
gcc -O2 -g -pthread main.c -o run
