#!/bin/bash
# as-nobody.sh FOLDER... -- COMMAND...: runs COMMAND as `nobody`, with no capabilities.
# Root runs this in a mount namespace of its own. A checkout or a cache may lie in a folder that
# others cannot enter, such as /root. In this namespace alone, an open copy stands in its place.
set -euo pipefail
shopt -s dotglob nullglob

open_up() { # FOLDER, and those above it
    local copy entry
    [ "$1" != / ] || return 0
    open_up "$(dirname "$1")"
    [ -n "$(find "$1" -maxdepth 0 ! -perm -o=x)" ] || return 0
    copy=$(mktemp -d)
    mount -t tmpfs -o mode=755 none "$copy"
    for entry in "$1"/*; do
        if [ -d "$entry" ]; then mkdir "$copy/${entry##*/}"; else : >"$copy/${entry##*/}"; fi
        [ ! -e "$entry" ] || mount --rbind "$entry" "$copy/${entry##*/}"
    done
    mount --no-mtab --move "$copy" "$1"
    rmdir "$copy"
}

while [ "$1" != -- ]; do open_up "$(realpath "$1")"; shift; done
shift
cd "$PWD"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chown 65534 "$scratch"
XDG_CACHE_HOME=$scratch XDG_CONFIG_HOME=$scratch \
    setpriv --reuid 65534 --regid 65534 --clear-groups --no-new-privs --bounding-set -all "$@"
