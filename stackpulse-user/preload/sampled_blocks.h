// The addresses of the sampled blocks that are live, so that only their frees are reported. It takes
// no lock, and so is whole in the child of a fork.
#pragma once

#include "libc.h"

enum { BUCKET_BITS = 15, BUCKET_SLOTS = 8 };
// A block has found no slot in the bucket, so from then on each free in it is reported.
enum { OVERFLOWED = 0x80 };

// A cache line each.
static void *buckets[1 << BUCKET_BITS][BUCKET_SLOTS] __attribute__((aligned(64)));
// How many blocks each holds. Most frees read no more than this.
static uint8_t fills[1 << BUCKET_BITS];
static uint64_t sampled_blocks;

static inline size_t bucket_of(void *block) {
    return (uintptr_t)block * 0x9e3779b97f4a7c15 >> (64 - BUCKET_BITS);
}

static inline uint64_t count_sampled_blocks(void) { return __atomic_load_n(&sampled_blocks, __ATOMIC_RELAXED); }

static inline bool may_be_sampled(void *block) {
    return __atomic_load_n(&fills[bucket_of(block)], __ATOMIC_RELAXED);
}

// Relaxed order is enough: a program hands a block to another thread only after it is in here.
static inline bool replace(size_t bucket, void *old, void *new) {
    for (void **slot = buckets[bucket]; slot < buckets[bucket] + BUCKET_SLOTS; slot++) {
        void *found = __atomic_load_n(slot, __ATOMIC_RELAXED);
        if (found == old && __atomic_compare_exchange_n(slot, &found, new, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
            __atomic_add_fetch(&fills[bucket], new ? 1 : -1, __ATOMIC_RELAXED);
            __atomic_add_fetch(&sampled_blocks, new ? 1 : -1, __ATOMIC_RELAXED);
            return true;
        }
    }
    return false;
}

static inline void remember(void *block) {
    size_t bucket = bucket_of(block);
    if (!replace(bucket, NULL, block)) __atomic_or_fetch(&fills[bucket], OVERFLOWED, __ATOMIC_RELAXED);
}

// Returns whether the block may have been sampled.
static inline bool forget(void *block) {
    size_t bucket = bucket_of(block);
    return replace(bucket, block, NULL) || __atomic_load_n(&fills[bucket], __ATOMIC_RELAXED) & OVERFLOWED;
}
