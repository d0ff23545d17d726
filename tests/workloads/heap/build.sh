#!/bin/bash
set -euo pipefail
gcc -O2 -g -pthread sites.c -o dynamic
gcc -O2 -g -pthread -static sites.c -o static
gcc -O2 -g own-probes.c -o own-probes
