#!/bin/bash
set -euo pipefail
GOPROXY=off go build -ldflags='-s -w' -o run main.go
