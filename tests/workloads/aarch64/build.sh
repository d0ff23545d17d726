#!/bin/bash
set -euo pipefail
[[ $(gcc -dumpmachine) == aarch64* ]] || exit 0
gcc -O2 -mbranch-protection=standard signed.c -o signed
gcc -O2 -mbranch-protection=pac-ret+leaf+b-key -march=armv8.3-a signed.c -o signed-b
gcc -O2 -mbranch-protection=standard -fno-asynchronous-unwind-tables -fno-unwind-tables signed.c -o no-tables
gcc -O2 -fomit-frame-pointer -Wl,-z,max-page-size=0x10000 prologues.c -o prologues
export GOPROXY=off
go build -o go-kinds kinds.go
GOARCH=arm go build -o arm32 kinds.go
