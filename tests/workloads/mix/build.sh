#!/bin/bash
# One service in each of seven runtimes. `serve` calls `handle`, and then waits for 2 to 10 ms. A
# request has `render` make a page, which `remember` keeps in a cache that is dropped when it is full.
set -euo pipefail
gcc -O2 -g -fomit-frame-pointer -pthread service.c -o native
GOPROXY=off go build -o golang service.go
javac --release 17 Service.java
