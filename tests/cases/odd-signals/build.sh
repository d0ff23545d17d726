#!/bin/bash
set -euo pipefail
mkdir bin
gcc -O2 -fomit-frame-pointer -pthread -DTAG='"gnu-"' main.c -o bin/gnu
gcc -O2 -fomit-frame-pointer -pthread -DTAG='"i386-"' -m32 main.c -o bin/i386
musl-gcc -O2 -fomit-frame-pointer -DTAG='"musl-"' -static main.c -o bin/musl
cp variants.sh run
