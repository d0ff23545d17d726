#include "burn.h"
#include <alloca.h>

__asm__(".globl popped\n.type popped, @function\n"
        "popped: .cfi_startproc\n"
        "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset rbp, -16\n"
        "pop %rbp\n.cfi_def_cfa_offset 8\n"
        "1: dec %rdi\njnz 1b\nret\n"
        ".cfi_endproc\n.size popped, . - popped");
void popped(long turns);

FRAME static void framed(int bytes)
{
    __asm__ volatile("" : : "r"(alloca(bytes)) : "memory");
    CALL(popped(1000000));
}

int main(int argc, char **argv)
{
    while (cpu_time() < SECONDS)
        CALL(framed(100 + argc));
}
