#!/bin/bash
set -euo pipefail
CC=${CC:-gcc}
$CC -O2 -Wl,--export-dynamic-symbol=otel_thread_ctx_v1 main.c context.c -o run
if [ "$($CC -dumpmachine | cut -d- -f1)" = x86_64 ]; then dialect=-mtls-dialect=gnu2; fi
$CC -O2 -shared -fPIC ${dialect:+"$dialect"} context.c -o libcontext.so
$CC -O2 main.c -L. -lcontext -Wl,-rpath,"\$ORIGIN" -o shared
