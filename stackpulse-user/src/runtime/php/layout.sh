#!/bin/sh
# Prints the layout of the PHP that is installed at $1, for `cargo xtask layouts`.
set -eu
program=$(mktemp)
trap 'rm "$program"' EXIT
# Debian has a folder for each version of the API.
for headers in "$1"/include/php "$1"/include/php/2*; do
    [ -e "$headers/main/php.h" ] || continue
    gcc -D_GNU_SOURCE -I "$headers" -I "$headers/main" -I "$headers/TSRM" -I "$headers/Zend" \
        -o "$program" "$(dirname "$0")/layout.c"
    "$program"
    break
done
