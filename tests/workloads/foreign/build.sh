#!/bin/bash
# One program for each architecture. They are never run: tests write their samples.
set -euo pipefail
for arch in aarch64 x86_64; do
    "$arch-linux-gnu-as" "$arch.s" -o "$arch.o"
    "$arch-linux-gnu-ld" --eh-frame-hdr -Ttext=0x410000 -z max-page-size=0x10000 "$arch.o" -o "$arch"
done
