#!/bin/bash
set -euo pipefail
rm -f chain.c # Go would take it for a part of the package.
export GOPROXY=off GOFLAGS=-buildvcs=false CC=gcc
CGO_ENABLED=0 go build -ldflags='-s -w' -o run main.go
CGO_ENABLED=1 go build -buildmode="${BUILD_MODE:-pie}" -ldflags=-w -o cgo
