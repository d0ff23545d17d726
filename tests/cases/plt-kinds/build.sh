#!/bin/bash
set -euo pipefail
mkdir bin
gcc -O2 -fPIC -shared tiny.c -o libtiny.so
gcc -O2 -fPIC -shared -m32 tiny.c -o libtiny32.so
# shellcheck disable=SC2016
build() { gcc -O2 -fomit-frame-pointer main.c -L. -Wl,-rpath,'$ORIGIN/..' "$@"; }
build -ltiny -Wl,-z,lazy -o bin/lazy
build -ltiny -fcf-protection -Wl,-z,ibtplt,-z,now -o bin/ibt
build -ltiny -fuse-ld=lld -o bin/lld
build -ltiny -DTAKE_ADDRESS -o bin/got
build -ltiny32 -m32 -o bin/i386
build tiny.c -DIFUNC -static -o bin/ifunc
build -ltiny -Wl,-z,lazy -o resolver -Wl,-rpath,.
printf '#!/bin/sh\nLD_BIND_NOT=1 exec ./resolver "$@"\n' >bin/unbound
chmod +x bin/unbound
cp variants.sh run
