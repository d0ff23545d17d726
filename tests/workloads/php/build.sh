#!/bin/bash
# PHP runs the scripts as they are. Each engine passes for a kind of PHP.
set -e
engine() { gcc -O2 -rdynamic engine.c -o "$@"; }
engine hostile -s -DVERSION='"8.2.0"' -DFILE_OFFSET=152
engine future -DVERSION='"9.0.0"' -DFILE_OFFSET=152
engine patched -DVERSION='"8.2.0"' -DFILE_OFFSET=160
engine thread-safe -DVERSION='"8.2.0"' -DFILE_OFFSET=152 -Dexecutor_globals=executor_globals_offset
