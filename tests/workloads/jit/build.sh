#!/bin/bash
set -euo pipefail
gcc -O2 -fno-omit-frame-pointer -c generated.c -o framed.o
gcc -O2 -fomit-frame-pointer -c generated.c -o bare.o
gcc -O2 -fomit-frame-pointer main.c -o run
