#!/bin/bash
# One call graph in each language: main calls heavy and light, and light reaches spin through a
# callback from native code. Each program prints a line when it is warm, and then works for good.
set -euo pipefail
javac --release 17 Work.java
