#!/bin/bash
# sites.c and operators.cpp with each allocator, and the programs that leak.
set -euo pipefail
gcc -O2 -g -c sites.c
g++ -O2 -g -fPIC -c operators.cpp
link() {
    local name=$1
    shift
    g++ -pthread sites.o -Wl,--no-as-needed "$@" -o "sites-$name"
    g++ -pthread operators.o -Wl,--no-as-needed "$@" -o "operators-$name"
}
link glibc
link glibc-static -static
link jemalloc -ljemalloc
link jemalloc-static -l:libjemalloc_pic.a
link tcmalloc -ltcmalloc_minimal
link tcmalloc-static -l:libtcmalloc_minimal.a
link mimalloc -lmimalloc
# Debian's mimalloc is built as C, and so aborts where it should throw.
g++ -O2 -g -DCANNOT_THROW operators.cpp -Wl,--no-as-needed -lmimalloc -o operators-mimalloc
musl-gcc -O2 -g sites.c -o sites-musl
musl-gcc -O2 -g -static sites.c -o sites-musl-static
g++ -shared operators.o -o liboperators.so
gcc -O2 extension.c -o operators-extension
gcc -static -s -pthread sites.o -o stripped
gcc -O2 dispatch.c -o dispatch
gcc -O2 -g leak.c -o leak-c
rustc --edition 2021 --crate-name leaky -O -g leak.rs -o leak-rust
strip --strip-debug ./*-static
"$(echo /usr/lib/jvm/java-17-openjdk-*/bin/javac)" -J-XX:TieredStopAtLevel=1 --release 8 Garbage.java
rm ./*.o
