// Prints what sites.c does, for the forms of `new`.
#include <cstdio>
#include <new>

constexpr long SIZE = 1 << 17, COUNT = 32;

struct Plain { char bytes[SIZE]; };
struct alignas(256) Aligned { char bytes[SIZE]; };

#define SITE(name, allocate, release)                                           \
    extern "C" __attribute__((noipa)) void name() {                             \
        for (int i = 0; i < COUNT; i++) {                                       \
            auto *volatile block = allocate;                                    \
            if (i % 4) release block;                                           \
        }                                                                       \
        printf(#name " %ld %ld %ld\n", COUNT * SIZE, COUNT, COUNT / 4 * SIZE);  \
    }

SITE(plain, new Plain, delete)
SITE(array, new char[SIZE], delete[])
SITE(aligned, new Aligned, delete)
SITE(without_throw, new (std::nothrow) Plain, delete)

extern "C" int main() {
#ifndef CANNOT_THROW
    try {
        volatile long too_much = 1l << 60;
        char *volatile block = new char[too_much];
        return block != nullptr;
    } catch (const std::bad_alloc &) {
    }
#endif
    plain(), array(), aligned(), without_throw();
    return 0;
}
