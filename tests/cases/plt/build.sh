#!/bin/bash
set -euo pipefail
gcc -O2 -fomit-frame-pointer -fPIC -shared lib.c -o libtiny.so
gcc -O2 -fomit-frame-pointer -fplt -Wl,-z,lazy main.c -L. -ltiny -Wl,-rpath,\$ORIGIN -o run
