#!/bin/bash
set -euo pipefail
gcc -O2 -fPIC -shared -pthread ballast.c -o ballast.so
