#!/bin/bash
set -euo pipefail
mkdir bin
bare() { gcc -O2 -fno-asynchronous-unwind-tables chain.c "$@"; }
bare -fomit-frame-pointer -o bin/omitted
bare -fno-omit-frame-pointer -o bin/kept
bare -fomit-frame-pointer -m32 -o bin/omitted-32
bare -fomit-frame-pointer -s -o bin/stripped
bare -fomit-frame-pointer -s -m32 -o bin/stripped-32
bare -fomit-frame-pointer -s -static -DNEVER_RETURN -include noreturn.h -o bin/exits
gcc -O2 -fomit-frame-pointer main.c handmade.s -o bin/assembly
cp variants.sh run
