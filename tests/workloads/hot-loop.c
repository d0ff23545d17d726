// Spends its time in one loop, for the seconds that it is given, and then reads the clock for as long.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static volatile unsigned long divisor = 3, sink;

static inline __attribute__((always_inline)) unsigned long mix(unsigned long value) {
    return value / divisor * 2654435761u + 7; // <img src=x onerror=alert(1)></script> &amp;
}

__attribute__((noinline)) unsigned long churn(unsigned long value, int rounds) {
    if (rounds < 0)
        puts("never");
    for (int round = 0; round < rounds; round++)
        value = mix(value); // <b>bold</b>
    return value;
}

static double cpu_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

int main(int count, char **words) {
    double seconds = count > 1 ? atof(words[1]) : 1;
    while (cpu_seconds() < seconds)
        sink = churn(sink, 200000 + count);
    struct timespec now;
    while (cpu_seconds() < 2 * seconds)
        for (int round = 0; round < 10000; round++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}
