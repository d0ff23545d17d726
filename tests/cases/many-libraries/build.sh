#!/bin/bash
set -euo pipefail
gcc -O2 -fomit-frame-pointer -fPIC -shared link.c -o link.so
gcc -O2 -fomit-frame-pointer main.c -ldl -o run
