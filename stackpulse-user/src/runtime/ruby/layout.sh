#!/bin/sh
# Prints the layout of the Ruby that is installed at $1, for `cargo xtask layouts`.
#
# Up to 3.2, a build installs its internal headers as one file, for MJIT. For a later one, $1/src
# must have them: it is the folder of Ruby's sources in which it was built.
set -eu
program=$(mktemp)
trap 'rm -f "$program"' EXIT
sources=$1/src
set -- "$1"/include/ruby-*/*/ruby/config.h
[ -e "$1" ] || exit 0
platform=${1%/ruby/config.h}
public=${platform%/*}
version=$(echo "${public##*-}" | cut -d. -f1,2 | tr -d .)
set -- "$platform"/rb_mjit_min_header-*.h
if [ -e "$1" ]; then
    set -- -DMJIT_MIN_HEADER="\"$1\""
elif [ -e "$sources/vm_core.h" ]; then
    set -- -I "$sources" -I "$public" -I "$platform"
else
    exit 0
fi
gcc -w -O1 -fwhole-program -DVERSION="$version" "$@" -o "$program" "$(dirname "$0")/layout.c"
"$program"
