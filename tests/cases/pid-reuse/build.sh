#!/bin/bash
set -euo pipefail
gcc -O2 -fomit-frame-pointer -static -Dleaf=red_leaf chain.c -o red
gcc -O2 -fomit-frame-pointer -static -Dleaf=blue_leaf chain.c -o blue
gcc -O2 -fomit-frame-pointer main.c -o run
