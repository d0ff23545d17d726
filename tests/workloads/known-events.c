// run ROUNDS PAGES: makes known numbers of events, each kind from a function of its own.
// A round is three writes of 100 bytes and one of 4096. Every hundredth also has one that fails.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noipa))

static char buffer[4096];
static volatile long written;

OWN_FRAME static void small_writes(int fd) {
    for (int i = 0; i < 3; i++) written += write(fd, buffer, 100);
}

OWN_FRAME static void large_write(int fd) { written += write(fd, buffer, sizeof buffer); }

OWN_FRAME static void failed_write(void) { written += write(-1, buffer, 7); }

// Its stack pages and its code are in memory already, so these are its only faults.
OWN_FRAME static void touch(volatile char *memory, long pages, long page) {
    for (long i = 0; i < pages; i++) memory[i * page] = 1;
}

OWN_FRAME static void fault(long pages) {
    long page = sysconf(_SC_PAGESIZE), batch = 256;
    char *memory = mmap(0, batch * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, batch * page, MADV_NOHUGEPAGE);
    for (; pages > 0; pages -= batch) {
        touch(memory, pages < batch ? pages : batch, page);
        madvise(memory, batch * page, MADV_DONTNEED);
    }
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int fd = open("/dev/null", O_WRONLY);
    for (long round = 0, rounds = atol(argv[1]); round < rounds; round++) {
        small_writes(fd);
        large_write(fd);
        if (round % 100 == 0) failed_write();
    }
    fault(atol(argv[2]));
    return 0;
}
