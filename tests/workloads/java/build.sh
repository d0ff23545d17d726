#!/bin/bash
set -e
jdk=$(echo /usr/lib/jvm/java-17-openjdk-*)
"$jdk/bin/javac" -J-XX:TieredStopAtLevel=1 -encoding UTF-8 --release 8 -d . Graph.java Plugins.java
# Only a loader of their own finds these, so that they can be unloaded.
mkdir plugins
mv shop/Red*.class shop/Tan*.class plugins
gcc -O2 -g -I"$jdk/include" -I"$jdk/include/linux" -shared -fPIC native.c -o libnative.so
gcc -O2 -g -I"$jdk/include" -I"$jdk/include/linux" embedder.c -o embedder
