#!/bin/bash
set -euo pipefail
gcc -O2 -fomit-frame-pointer -pthread main.c -o run
gcc -O2 -fomit-frame-pointer -static chain.c -o child
