#!/bin/bash
set -euo pipefail
mkdir symbols
gcc -O2 -fomit-frame-pointer -g chain.c -o run
objcopy --only-keep-debug run symbols/any-name
strip run
