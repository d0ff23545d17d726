// The probes that OpenTelemetry proposes: `otel_memory:alloc(block, size, weighted_bytes)` and `free(block)`.
// https://github.com/open-telemetry/opentelemetry-ebpf-profiler/tree/main/design-docs/00003-memory-profiling
#pragma once

#include "libc.h"

// A `nop`, and the note that tells where it is and which registers hold its arguments:
// https://sourceware.org/systemtap/wiki/UserSpaceProbeImplementation
#define USDT(name, arguments, ...)                                  \
    __asm__ volatile("990: nop\n"                                   \
                     ".pushsection .note.stapsdt, \"\", \"note\"\n" \
                     ".balign 4\n"                                  \
                     ".4byte 8, 992f - 991f, 3\n"                   \
                     ".asciz \"stapsdt\"\n"                         \
                     "991: .8byte 990b, usdt_base, 0\n"             \
                     ".asciz \"otel_memory\"\n"                     \
                     ".asciz \"" #name "\"\n"                       \
                     ".asciz \"" arguments "\"\n"                   \
                     "992: .balign 4\n"                             \
                     ".popsection" ::__VA_ARGS__                    \
                     : "memory")

// Readers compare its address with the one in a note, to see whether the file was moved.
__attribute__((used, section(".stapsdt.base"))) static const char usdt_base;

// The arguments are where a function's are, so that old kernels can read them without the note.
#ifdef __x86_64__
#define FIRST "rdi"
#define SECOND "rsi"
#define THIRD "rdx"
#else
#define FIRST "x0"
#define SECOND "x1"
#define THIRD "x2"
#endif

__attribute__((always_inline)) static inline void usdt_alloc(void *block, size_t size, uint64_t weight) {
    register void *first __asm__(FIRST) = block;
    register size_t second __asm__(SECOND) = size;
    register uint64_t third __asm__(THIRD) = weight;
    USDT(alloc, "8@%0 8@%1 8@%2", "r"(first), "r"(second), "r"(third));
}

__attribute__((always_inline)) static inline void usdt_free(void *block) {
    register void *first __asm__(FIRST) = block;
    USDT(free, "8@%0", "r"(first));
}
