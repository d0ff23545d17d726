#!/bin/bash
set -euo pipefail
gcc -O1 -no-pie main.c -o run
