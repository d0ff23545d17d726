#!/bin/bash
set -euo pipefail
GOPROXY=off go build -o run main.go
