#!/bin/bash
set -euo pipefail
export GOPROXY=off GOFLAGS=-buildvcs=false CGO_ENABLED=0
go build -buildmode="${BUILD_MODE:-exe}" -ldflags='-s -w' -o run main.go
