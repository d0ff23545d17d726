#!/bin/bash
# Each program prints a line when it is ready, and waits for one. It then makes ROUNDS rounds of three
# writes of 100 bytes and one of 4096, touches PAGES fresh pages if it is Python, prints a line and waits.
set -euo pipefail
javac -J-XX:TieredStopAtLevel=1 --release 17 Writes.java
