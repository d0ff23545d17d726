#!/bin/bash
set -euo pipefail
mkdir bin bin/.debug
build() { gcc -O2 -fomit-frame-pointer chain.c "$@"; }
# Clears e_shoff, e_shnum and e_shstrndx.
drop_sections() {
    dd if=/dev/zero of="$1" bs=1 seek=40 count=8 conv=notrunc status=none
    dd if=/dev/zero of="$1" bs=1 seek=60 count=4 conv=notrunc status=none
}
build -rdynamic -o bin/no-sections
drop_sections bin/no-sections
build -static -o bin/bare-static
drop_sections bin/bare-static
build -fuse-ld=gold -o bin/gold
build -static-pie -o bin/static-pie
build -no-pie -Wl,-z,max-page-size=0x200000,-z,noseparate-code,-Ttext-segment=0x70000000 -o bin/huge-pages
build -fuse-ld=lld -Wl,--no-rosegment -o bin/one-segment
build -g -gz -fno-asynchronous-unwind-tables -o bin/packed-frame
build -g -fno-asynchronous-unwind-tables -o bin/outside-frame
objcopy --only-keep-debug bin/outside-frame bin/.debug/frame
objcopy --strip-all --add-gnu-debuglink=bin/.debug/frame bin/outside-frame
build -m32 -static -o bin/static-32
musl-gcc -O2 -fomit-frame-pointer chain.c -o musl
cp /lib/ld-musl-x86_64.so.1 ld-musl
printf '#!/bin/sh\nexec ./ld-musl ./musl "$@"\n' >bin/via-loader
chmod +x bin/via-loader
cp variants.sh run
