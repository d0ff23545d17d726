#!/bin/bash
set -euo pipefail
g++ -O2 -fcf-protection awkward.cc -o awkward
GOPROXY=off go build -ldflags='-s -w' -o grow grow.go
