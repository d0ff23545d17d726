#!/bin/bash
set -euo pipefail
mkdir bin
gcc -O2 -Wl,--gc-sections main.c /usr/lib/python3.*/config-*/libpython3.*-pic.a -lm -lz -lexpat -o bin/embedded
strip bin/embedded -o bin/stripped
cp variants.sh run
