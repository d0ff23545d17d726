#!/bin/bash
# disguise.sh PREFIX: makes ./node, which is the Node in PREFIX, but claims to compress its pointers.
set -euo pipefail
cp "$1"/lib/libnode.so.* .
library=$(echo "$PWD"/libnode.so.*)
address=$(nm -D "$library" | awk '$3 == "v8dbg_TaggedSize" { print $1 }')
read -r start offset < <(objdump -h "$library" | awk '$2 == ".data" { print $4, $6 }')
printf '\4' | dd of="$library" bs=1 seek=$((16#$address - 16#$start + 16#$offset)) conv=notrunc status=none
printf '#!/bin/sh\nLD_LIBRARY_PATH=%s/lib LD_PRELOAD=%s exec %s/bin/node "$@"\n' "$1" "$library" "$1" >node
chmod +x node
