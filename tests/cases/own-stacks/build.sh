#!/bin/bash
set -euo pipefail
gcc -O2 -fomit-frame-pointer -pthread main.c switch.s -o run
