#!/bin/bash
set -euo pipefail
gcc -O2 -fomit-frame-pointer -fPIC -shared early.c -o libearly.so
gcc -O2 -fPIC -shared -x c /dev/null -o libempty.so
# shellcheck disable=SC2016
g++ -O2 -fomit-frame-pointer -static-libstdc++ -static-libgcc main.cc -Wl,--no-as-needed -L. -learly -Wl,-rpath,'$ORIGIN' -o run
