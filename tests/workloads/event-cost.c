// run write|fault|call: prints the median time of one such event, in nanoseconds, with 2 KB of stack in use.
// It rests between batches, so that no profiler's ring fills.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 200, EVENTS = 100, PAGE = 1 << 16 };

static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

static int is_call;

// It starts with a `push`, as most functions do.
__attribute__((noipa, optimize("O0"))) int callee(void) { return 0; }

__attribute__((noipa)) static double batch(int fd, volatile char *memory) {
    char stack[1500] = {0};
    double start = now_ns();
    for (int i = 0; i < EVENTS; i++) {
        // A read maps the page of zeros, which is the cheapest fault.
        if (is_call ? callee() : fd < 0 ? memory[i * PAGE] : write(fd, stack, 1) != 1) abort();
    }
    return (now_ns() - start) / EVENTS;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    is_call = strcmp(argv[1], "call") == 0;
    int fd = strcmp(argv[1], "write") == 0 ? open("/dev/null", O_WRONLY) : -1;
    char *memory = mmap(0, EVENTS * PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, EVENTS * PAGE, MADV_NOHUGEPAGE);
    static double times[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        usleep(1000);
        // The first warms the caches.
        for (int turn = 0; turn < 2; turn++) {
            madvise(memory, EVENTS * PAGE, MADV_DONTNEED);
            times[i] = batch(fd, memory);
        }
    }
    qsort(times, BATCHES, sizeof *times, compare);
    printf("%.1f\n", times[BATCHES / 2]);
}
