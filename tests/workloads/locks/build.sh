#!/bin/bash
# One program in each language. Four threads take turns with a lock: `rebuild` holds it for 80% of
# the time, and `lookup` for the rest. `audit` sleeps without it, and another thread waits for work.
# Each takes a kind of lock and a number of seconds, prints the true share of `rebuild` in the waiting,
# and waits for its input. With `deadlock` in place of the seconds, all but Python take two such locks
# in both orders, and create the file `ready` once they are about to be stuck.
set -euo pipefail
gcc -O2 -g -pthread shop.c -o shop-c
rustc --edition 2021 -C opt-level=2 shop.rs -o shop-rust
"$(echo /usr/lib/jvm/java-17-openjdk-*/bin/javac)" -J-XX:TieredStopAtLevel=1 --release 8 Shop.java
