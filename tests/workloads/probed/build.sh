#!/bin/bash
set -euo pipefail
gcc -O2 -g -fomit-frame-pointer -shared -fPIC plugin.c -o libplugin.so
gcc -O2 -g -fomit-frame-pointer -pthread probed.c -o run
