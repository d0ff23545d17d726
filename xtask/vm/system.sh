#!/bin/bash
# system.sh 6.1|6.12: installs Debian 12 with systemd and runc into a disk image for VM_ROOT of boot.sh,
# and prints its path. It needs root.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
series=$1
# shellcheck source=xtask/vm/debian.sh
. "$(dirname "$0")/debian.sh"

install_system() {
    mmdebstrap --quiet --variant=minbase --include=systemd-sysv,libnss-systemd,runc bookworm "$1/root" >&2
    mkdir -p "$1"/root/{share,out,lib/modules}
    mke2fs -q -t ext4 -O ^has_journal -d "$1/root" "$1/root.img" 2G >/dev/null
    rm -r --one-file-system "$1/root"
}

out=$cache/system-$(sha256sum <"$0" | cut -c1-12)
once "$out" install_system
echo "$out/root.img"
