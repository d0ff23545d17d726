#!/bin/bash
# Debian's stripped interpreter, with no more of its library than it needs to start.
set -euo pipefail
version=$(basename "$(readlink -f /usr/bin/python3)")
mkdir -p bin "lib/$version/encodings" "lib/$version/lib-dynload"
cp -L /usr/bin/python3 bin/python3
cp "/usr/lib/$version/os.py" "lib/$version"
cp "/usr/lib/$version"/encodings/{__init__,aliases,utf_8}.py "lib/$version/encodings"
