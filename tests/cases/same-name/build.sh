#!/bin/bash
set -euo pipefail
for format in json xml; do
    cp parse.c $format.c
    gcc -O2 -g -fomit-frame-pointer -DREAD=read_$format -c $format.c
done
gcc -O2 -g -fomit-frame-pointer main.c json.o xml.o -o run
