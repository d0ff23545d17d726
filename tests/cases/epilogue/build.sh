#!/bin/bash
set -euo pipefail
gcc -O2 -g main.c -o run
