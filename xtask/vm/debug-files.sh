#!/bin/bash
# debug-files.sh 6.1|6.12 MODULE...: takes vmlinux, System.map and these modules from Debian's debug
# package for a guest's kernel. Prints the folder that stands for /usr/lib/debug.
set -euo pipefail
series=$1; shift
# shellcheck source=xtask/vm/debian.sh
. "$(dirname "$0")/debian.sh"
only=('./usr/lib/debug/boot/*')
for module in "$@"; do only+=("*/$module.ko"); done

extract() { unpack "$1" "linux-image-$release-dbg"; }

out=$cache/debug-$release-$(IFS=-; echo "$*")
once "$out" extract
echo "$out/usr/lib/debug"
