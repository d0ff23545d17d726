#!/bin/bash
set -euo pipefail
gcc -O2 -fno-omit-frame-pointer main.c opaque.s -o run
