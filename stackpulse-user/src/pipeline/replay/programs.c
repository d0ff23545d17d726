/* What the replay tests record: the instructions between two marks of one scene. */
#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define FRAME __attribute__((noipa))
#define CALL(call) do { call; __asm__ volatile("" ::: "memory"); } while (0)
#define MARK() __asm__ volatile("int3" ::: "memory")

FRAME void callee(void) { __asm__ volatile("nop"); }

FRAME int compare(const void *one, const void *other) { return *(int *)one - *(int *)other; }

FRAME void sort(int *numbers, int count) { CALL(qsort(numbers, count, sizeof(int), compare)); }

FRAME void sized_at_run_time(int count)
{
    int *numbers = alloca(count * sizeof(int));
    for (int i = 0; i < count; i++)
        numbers[i] = i * 7 % count;
    CALL(sort(numbers, count));
}

/* The first call of a library's function also runs the dynamic linker. */
FRAME void native(void)
{
    char text[64];
    MARK();
    CALL(sized_at_run_time(12));
    CALL(snprintf(text, sizeof text, "%p %.3f", text, 1.5));
    MARK();
}

FRAME void generated(void)
{
    /* push rbp; mov rbp, rsp; sub rsp, 16; call rdi; leave; ret */
    static const char code[] = "\x55\x48\x89\xe5\x48\x83\xec\x10\xff\xd7\xc9\xc3";
    void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
    FILE *map = fopen("perf.map", "w");
    fprintf(map, "%lx %zx made_at_run_time\n", (long)page, sizeof code - 1);
    fclose(map);
    void (*function)(void (*)(void)) = memcpy(page, code, sizeof code);
    MARK();
    CALL(function(callee));
    MARK();
}

/* Code that only its unwinding record explains, and that has moved since it was announced. */
FRAME void dumped(void)
{
    /* push rbp; xor ebp, ebp; sub rsp, 32; call rdi; add rsp, 32; pop rbp; ret */
    static const char code[] = "\x55\x31\xed\x48\x83\xec\x20\xff\xd7\x48\x83\xc4\x20\x5d\xc3";
    /* The function's entry finds it 48 bytes back: its padded code, the common entry and 8 more. */
    static const char eh_frame[64] =
        "\x14\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0"
        "\x1c\0\0\0\x1c\0\0\0\xd0\xff\xff\xff\x0f\0\0\0\0"
        "\x41\x0e\x10\x86\x02\x46\x0e\x30\x46\x0e\x10\x41\x0e\x08\xc6";
    char *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
    long old = (long)page, new = old + 104, size = sizeof code - 1;
    /* Each record starts with its length and its kind, and a time. */
    long header[] = {0x14a695444, 40, 0, 0, 0}, unwinding[] = {104L << 32 | 4, 0, 64, 4, 0};
    long load[] = {72L << 32, 0, 0, old, old, size, 1}, move[] = {64L << 32 | 1, 0, 0, new, old, new, size, 1};
    char name[16] = "frameless";
    FILE *dump = fopen("jit-1.dump", "w+");
#define PUT(part) fwrite(part, sizeof part, 1, dump)
    PUT(header), PUT(unwinding), PUT(eh_frame), PUT(load), PUT(name), PUT(move), fflush(dump);
    mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0);
    void (*function)(void (*)(void)) = memcpy((void *)new, code, sizeof code);
    MARK();
    CALL(function(callee));
    MARK();
}

#ifdef MACHINE
/* One native function runs every method, and keeps the method's number in rbx. */
FRAME void run_method(long method)
{
    register long current __asm__("rbx") = method;
    __asm__ volatile("nop" : "+r"(current));
    method > 1 ? run_method(method - 1) : callee();
    __asm__ volatile("nop" : "+r"(current));
}

FRAME void machine(void)
{
    MARK();
    CALL(run_method(2));
    MARK();
}
#endif

#ifdef PYTHON
/* What CPython 3.12 is recognised by. */
const unsigned long Py_Version = 0x030c00f0;
__attribute__((section(".PyRuntime"))) char _PyRuntime[8];
FRAME void PyEval_EvalFrameEx(void) {}

FRAME void _PyEval_EvalFrameDefault(void (*builtin)(void)) { CALL(builtin()); }
FRAME void PyObject_Vectorcall(void) { CALL(_PyEval_EvalFrameDefault(callee)); }
FRAME void builtin_sorted(void) { CALL(PyObject_Vectorcall()); }

FRAME void python(void)
{
    MARK();
    CALL(_PyEval_EvalFrameDefault(builtin_sorted));
    MARK();
}
#endif

int main(void)
{
    CALL(SCENE());
}
