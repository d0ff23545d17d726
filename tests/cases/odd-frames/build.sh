#!/bin/bash
set -euo pipefail
gcc -O2 -fomit-frame-pointer -pthread main.c frames.s -o run
nm run | grep -c 'split\.cold'
