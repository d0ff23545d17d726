// Chooses allocations by their bytes, and weighs them.
//
// Calls are divided into strata by their caller and their size, so that a busy site does not take the
// samples of a rare one. A thread lays the bytes of a stratum end to end, cuts that line into stretches,
// and draws one point in each. A block weighs the lengths of the stretches whose points it covers, which
// on average is its size. Stretches grow when samples come too fast, or too many are live.
#pragma once

#include "libc.h"

enum { SIZE_CLASSES = 8, CALLER_BITS = 4, STRATA = SIZE_CLASSES << CALLER_BITS };
// The lengths of stretches, as powers of two.
enum { SHORTEST = 15, LONGEST = 40 };
// Stretches double with each `LIVE_STEP` sampled blocks that are live beyond `LIVE_FREELY`.
enum { LIVE_FREELY = 16384, LIVE_STEP = 4096 };

// Samples may come at one in `gap_ns`. Stretches double with each `burst` of them beyond that.
struct pace {
    uint64_t gap_ns, burst;
};
static const struct pace STRATUM_PACE = {.gap_ns = 4000000, .burst = 1024};
static const struct pace PROCESS_PACE = {.gap_ns = 500000, .burst = 16384};

// Until when each has spent its samples. An update that another thread overwrites does no harm.
static uint64_t stratum_spent_ns[STRATA], process_spent_ns;

struct stratum {
    // The bytes before the next point. Negative once a block covers it.
    int64_t until_point;
    // From that point to the end of its stretch, and the power of two that is the stretch's length.
    // All is 0 before the first draw.
    uint64_t rest : 56, length_bits : 8;
};
static __thread struct stratum strata[STRATA];
static __thread uint64_t random_state;

static inline struct stratum *stratum_of(void *caller, size_t size) {
    uint64_t size_class = (uint64_t)__builtin_clzll(size | 1) / 4 % SIZE_CLASSES;
    return &strata[size_class << CALLER_BITS | (uintptr_t)caller * 0x9e3779b97f4a7c15 >> (64 - CALLER_BITS)];
}

// If so, `weigh` must follow.
static inline bool reaches_sample(struct stratum *stratum, size_t size) {
    return (stratum->until_point -= size) < 0;
}

// SplitMix64, stirred by the time, so that neither threads nor the children of a fork draw alike.
static inline uint64_t random_bits(uint64_t now_ns) {
    uint64_t bits = random_state += 0x9e3779b97f4a7c15 + now_ns;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline uint64_t larger(uint64_t a, uint64_t b) { return a > b ? a : b; }

// Charges `samples`, and returns how often stretches must double.
static inline uint64_t spend(uint64_t *spent_ns, struct pace pace, uint64_t samples, uint64_t now_ns) {
    uint64_t until_ns = larger(__atomic_load_n(spent_ns, __ATOMIC_RELAXED), now_ns) + samples * pace.gap_ns;
    __atomic_store_n(spent_ns, until_ns, __ATOMIC_RELAXED);
    return (until_ns - now_ns) / (pace.burst * pace.gap_ns);
}

// The bytes that the block stands for, or 0 if it is no sample after all.
static inline uint64_t weigh(struct stratum *stratum, size_t size, uint64_t live_blocks) {
    struct timespec time = {0};
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t now_ns = time.seconds * 1000000000 + time.nanoseconds;
    uint64_t samples = stratum->length_bits || size >> SHORTEST;
    uint64_t for_stratum = spend(&stratum_spent_ns[stratum - strata], STRATUM_PACE, samples, now_ns);
    uint64_t for_process = spend(&process_spent_ns, PROCESS_PACE, samples, now_ns);
    uint64_t for_table = (larger(live_blocks, LIVE_FREELY) - LIVE_FREELY) / LIVE_STEP;
    uint64_t bits = SHORTEST + larger(larger(for_stratum, for_process), for_table);
    bits = bits < LONGEST ? bits : LONGEST;

    // A block of two stretches covers a point wherever it lies, so it can stand for just itself.
    if (size >> larger(bits, stratum->length_bits) >= 2) {
        stratum->until_point += size;
        return size;
    }
    uint64_t weight = 0;
    while (stratum->until_point < 0) {
        uint64_t length = 1ull << bits, point = random_bits(now_ns) & (length - 1);
        weight += stratum->length_bits ? 1ull << stratum->length_bits : 0;
        stratum->until_point += stratum->rest + point;
        stratum->rest = length - point;
        stratum->length_bits = bits;
    }
    return weight;
}
