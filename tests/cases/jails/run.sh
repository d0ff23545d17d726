#!/bin/sh
set -e
./late "$@"
chroot jailed /app/jailed "$@"
mkdir root
# shellcheck disable=SC2016
unshare --mount --pid --fork --propagation private sh -ec '
    mount -t tmpfs tmpfs root
    cp -a pivoted/. root
    exec ./enter root /app/pivoted "$@"' sh "$@"
