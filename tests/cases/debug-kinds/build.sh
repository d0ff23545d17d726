#!/bin/bash
set -euo pipefail
mkdir bin bin/.debug
build() { gcc -O2 -fomit-frame-pointer -g chain.c "$@"; }
build -o bin/mini
objcopy --only-keep-debug bin/mini symbols
objcopy --strip-debug symbols
xz symbols
objcopy --strip-all --add-section .gnu_debugdata=symbols.xz bin/mini
build -o bin/zstd
objcopy --compress-debug-sections=zstd bin/zstd
build -o bin/zlib-gnu
objcopy --compress-debug-sections=zlib-gnu bin/zlib-gnu
build -gdwarf-4 -gsplit-dwarf -o bin/dwp4
dwp -e bin/dwp4 -o bin/dwp4.dwp
rm bin/*.dwo
rustc -O -g -Cdwarf-version=5 -Csplit-debuginfo=packed -Cpanic=abort main.rs -o bin/dwp5
build -o bin/dwz
cp bin/dwz twin
dwz -m bin/.debug/common -M .debug/common bin/dwz twin
build -flto -o bin/lto
build -gdwarf64 -o bin/dwarf64
build -gdwarf-2 -gstrict-dwarf -o bin/dwarf2

# Each debug file is replaced by that of a build with other names.
others=(-Dleaf=impostor -Dinlined_spin=impostor_spin)
for id in none sha1; do
    build -Wl,--build-id=$id -o bin/link-$id
    objcopy --only-keep-debug bin/link-$id bin/.debug/$id
    objcopy --strip-all --add-gnu-debuglink=bin/.debug/$id bin/link-$id
    build -Wl,--build-id=$id "${others[@]}" -o bin/.debug/$id
done
build -gsplit-dwarf -o bin/stale-dwo
build -gsplit-dwarf "${others[@]}" -o other
mv other-chain.dwo bin/stale-dwo-chain.dwo
build -Wl,--build-id=none -o bin/crc
objcopy --only-keep-debug bin/crc bin/.debug/crc
objcopy --strip-all --add-gnu-debuglink=bin/.debug/crc bin/crc
cp variants.sh run
