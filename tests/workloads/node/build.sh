#!/bin/bash
# Programs for Node with known call graphs, and an addon that calls back.
set -euo pipefail
cc -O2 -g -fomit-frame-pointer -shared -fPIC addon.c -o addon.node
