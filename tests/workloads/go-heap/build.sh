#!/bin/bash
set -euo pipefail
export GOPROXY=off GOFLAGS=-buildvcs=false CGO_ENABLED=0
go build -ldflags='-s -w' -o run main.go on.go
go build -o off main.go off.go
