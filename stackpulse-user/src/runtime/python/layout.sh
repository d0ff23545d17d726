#!/bin/sh
# Prints the layout of the CPython that is installed at $1, for `cargo xtask layouts`.
set -eu
program=$(mktemp)
trap 'rm "$program"' EXIT
set -- "$1"/include/python3.*/Python.h
case $1 in */python3.[0-9]/Python.h) exit ;; esac
headers=$(dirname "$1")
gcc -I "$headers" -I "$headers/internal/mimalloc" -o "$program" "$(dirname "$0")/layout.c"
"$program"
