#!/bin/bash
set -euo pipefail
mkdir bin
build() { gcc -O2 -fomit-frame-pointer "$@"; }
build -fPIC -shared -g lib.c -o libshrink.so
build -pthread main.c -o bin/rules
build chain.c -o bin/fifo
objcopy --only-keep-debug bin/fifo pipe
objcopy --strip-debug --add-gnu-debuglink=pipe bin/fifo
mkfifo bin/pipe
build chain.c -o bin/bomb
head -c 80M /dev/zero | xz -0 >bomb.xz
objcopy --add-section .gnu_debugdata=bomb.xz bin/bomb
build -g -gz chain.c -o bin/terabyte
offset=$(objdump -h bin/terabyte | awk '$2 == ".debug_info" { print $6 }')
printf '\1' | dd of=bin/terabyte bs=1 seek=$((0x$offset + 13)) conv=notrunc status=none
cp variants.sh run
