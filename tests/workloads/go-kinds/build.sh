#!/bin/bash
set -euo pipefail
export GOPROXY=off GOFLAGS=-buildvcs=false CC=gcc
CGO_ENABLED=0 go build -ldflags='-s -w' -o run main.go
CGO_ENABLED=1 go build -buildmode="${BUILD_MODE:-pie}" -ldflags=-w -o cgo
