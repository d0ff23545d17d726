// The little that we use of the C library, declared as glibc and musl both have it on 64-bit Linux.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#define RTLD_NEXT ((void *)-1)
enum { RTLD_LAZY = 1, RTLD_NOLOAD = 4, CLOCK_MONOTONIC = 1, OUT_OF_MEMORY = 12 };

struct timespec {
    int64_t seconds, nanoseconds;
};

// The start of `struct dl_phdr_info`.
struct loaded_object {
    uintptr_t bias;
    const char *path;
};

int clock_gettime(int clock, struct timespec *time);
int dl_iterate_phdr(int (*visit)(struct loaded_object *, size_t, void *), void *context);
int dlclose(void *handle);
char *dlerror(void);
void *dlopen(const char *path, int flags);
void *dlsym(void *handle, const char *name);
