#!/bin/bash
set -euo pipefail
# Makes a root with a stripped program, whose debug file is behind an absolute link.
make_root() {
    mkdir -p "$1/app" "$1/store"
    gcc -O2 -fomit-frame-pointer -g -static -Wl,--build-id="0x$2$3" chain.c -o "$1/app/$1"
    objcopy --only-keep-debug "$1/app/$1" "$1/store/symbols"
    strip "$1/app/$1"
    mkdir -p "$1/usr/lib/debug/.build-id/$2"
    ln -s /store/symbols "$1/usr/lib/debug/.build-id/$2/$3.debug"
}
make_root jailed 01 23456789abcdef
make_root pivoted fe dcba9876543210
gcc -O2 enter.c -o enter
gcc -O2 -fomit-frame-pointer -g chain.c late.c -o late
objcopy --only-keep-debug late late.debug
objcopy --strip-all --add-gnu-debuglink=late.debug late
install -m 755 run.sh run
