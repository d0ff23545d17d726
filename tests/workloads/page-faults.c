/* `touch` causes 51,200 page faults in all, and `spin` none. */
#include <sys/mman.h>

#define SIZE (8 << 20)

__attribute__((noipa)) static void touch(void)
{
    volatile char *memory = mmap(0, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, SIZE, MADV_NOHUGEPAGE);
    for (int at = 0; at < SIZE; at += 4096) memory[at] = 1;
    munmap((void *)memory, SIZE);
}

__attribute__((noipa)) static void spin(void) { for (volatile long i = 0; i < 10000000; i++) {} }

int main(void)
{
    for (int round = 0; round < 25; round++) {
        touch();
        spin();
    }
}
