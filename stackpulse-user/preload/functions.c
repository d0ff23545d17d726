// The library that `--mode heap` preloads into a command. It stands in for the allocator's functions,
// and reports a few of their calls through USDT probes. All other calls stay out of the kernel.
//
// It is linked with no C library, so one build serves glibc and musl. build.rs compiles this file,
// which includes the rest.

#include "libc.h"
#include "next.h"
#include "sampled_blocks.h"
#include "sampler.h"
#include "usdt.h"

#define EXPORTED __attribute__((visibility("default")))

// Set while a call of ours is in the allocator, so that one which calls itself counts once.
static __thread bool is_inside;

// An exception from `operator new` skips the code that clears `is_inside`. As the personality routine
// of our frames, this does it then: https://itanium-cxx-abi.github.io/cxx-abi/abi-eh.html#base-personality
__attribute__((used)) static int on_unwind(void) {
    enum { CONTINUE_UNWIND = 8 };
    is_inside = false;
    return CONTINUE_UNWIND;
}

// The recorder leaves out the two innermost frames of a sample: this one, and its caller.
__attribute__((noinline)) static void report_allocation(struct stratum *stratum, void *block, size_t size) {
    uint64_t weight = weigh(stratum, size, count_sampled_blocks());
    if (weight) {
        remember(block);
        usdt_alloc(block, size, weight);
    }
}

__attribute__((noinline)) static void report_free(void *block) {
    if (forget(block)) usdt_free(block);
}

// It comes before the real call, after which another thread can be given the same address.
static inline void before_free(void *block) {
    if (UNLIKELY(may_be_sampled(block)) && block) report_free(block);
}

// Defines a function that gives the caller `block`, of `size` bytes, in place of `old`. Both may be null.
#define STAND_IN(type, name, parameters, arguments, old, block, size, failure)        \
    EXPORTED type name parameters {                                                   \
        type (*real) parameters = NEXT(name);                                         \
        if (UNLIKELY(!real)) return failure;                                          \
        if (UNLIKELY(is_inside)) return real arguments;                               \
        if (old) before_free(old);                                                    \
        is_inside = true;                                                             \
        __asm__ volatile(".cfi_personality 0x1b, on_unwind" ::: "memory");            \
        type result = real arguments;                                                 \
        is_inside = false;                                                            \
        struct stratum *stratum = stratum_of(__builtin_return_address(0), size);      \
        if ((block) && UNLIKELY(reaches_sample(stratum, size))) {                     \
            report_allocation(stratum, block, size);                                  \
            __asm__ volatile(""); /* It must not become a tail call. */               \
        }                                                                             \
        return result;                                                                \
    }

// A program that looks for a function finds ours even if its allocator has none. `otherwise` then does
// the same with another one of the family, or with a standard one if the whole family is absent.
#define ALLOCATES(name, parameters, arguments, size, otherwise) \
    STAND_IN(void *, name, parameters, arguments, NULL, result, size, otherwise)

#define REALLOCATES(name, parameters, arguments, size, otherwise) \
    STAND_IN(void *, name, parameters, arguments, old, result, size, otherwise)

#define FREES(name, parameters, arguments, otherwise) \
    EXPORTED void name parameters {                   \
        void (*real) parameters = NEXT(name);         \
        before_free(block);                           \
        if (real) real arguments;                     \
        else if (!is_looking_up) otherwise;           \
    }

// Most signatures differ only in how many words follow the size or the block.
#define ALLOCATES_1(name, otherwise) ALLOCATES(name, (size_t size), (size), size, otherwise)
#define ALLOCATES_2(name, otherwise) ALLOCATES(name, (size_t size, size_t a), (size, a), size, otherwise)
#define ALLOCATES_3(name, otherwise) \
    ALLOCATES(name, (size_t size, size_t a, size_t b), (size, a, b), size, otherwise)
#define ALLOCATES_ALIGNED(name) ALLOCATES(name, (size_t alignment, size_t size), (alignment, size), size, NULL)
#define ALLOCATES_ARRAY(name, otherwise) \
    ALLOCATES(name, (size_t count, size_t size), (count, size), count * size, otherwise)
#define REALLOCATES_2(name, otherwise) REALLOCATES(name, (void *old, size_t size), (old, size), size, otherwise)
#define FREES_1(name, otherwise) FREES(name, (void *block), (block), otherwise)
#define FREES_2(name, otherwise) FREES(name, (void *block, size_t a), (block, a), otherwise)
#define FREES_3(name, otherwise) FREES(name, (void *block, size_t a, size_t b), (block, a, b), otherwise)

// C and POSIX. A library from `dlopen` never takes the place of the C library.
static struct family standard = {"malloc", RTLD_NEXT};
#define FAMILY standard
FREES_1(free, (void)0)
FREES_2(free_sized, free(block))
FREES_3(free_aligned_sized, free(block))
ALLOCATES_1(malloc, NULL)
ALLOCATES_1(valloc, NULL)
ALLOCATES_1(pvalloc, NULL)
ALLOCATES_ARRAY(calloc, NULL)
ALLOCATES_ALIGNED(aligned_alloc)
ALLOCATES_ALIGNED(memalign)
REALLOCATES_2(realloc, NULL)
REALLOCATES(reallocarray, (void *old, size_t count, size_t size), (old, count, size), count * size,
            realloc(old, __builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size))
STAND_IN(int, posix_memalign, (void **out, size_t alignment, size_t size), (out, alignment, size),
         NULL, result ? NULL : *out, size, OUT_OF_MEMORY)
#undef FAMILY

static void *aligned(size_t size, size_t alignment, bool is_zeroed) {
    volatile char *block = memalign(alignment < 16 ? 16 : alignment, size);
    for (size_t at = 0; block && is_zeroed && at < size; at++) block[at] = 0;
    return (void *)block;
}

// C++: `new` and `new[]`, then `delete` and `delete[]`, with their sized and nothrow forms. One that is
// missing does what the standard has it do by default.
static struct family operators = {"_Znwm", NULL};
#define FAMILY operators
ALLOCATES_1(_Znwm, malloc(size))
ALLOCATES_1(_Znam, _Znwm(size))
ALLOCATES_2(_ZnwmRKSt9nothrow_t, _Znwm(size))
ALLOCATES_2(_ZnamRKSt9nothrow_t, _Znam(size))
FREES_1(_ZdlPv, free(block))
FREES_1(_ZdaPv, _ZdlPv(block))
FREES_2(_ZdlPvm, _ZdlPv(block))
FREES_2(_ZdaPvm, _ZdaPv(block))
FREES_2(_ZdlPvRKSt9nothrow_t, _ZdlPv(block))
FREES_2(_ZdaPvRKSt9nothrow_t, _ZdaPv(block))
#undef FAMILY

// Their aligned forms, which a library may lack that has the others.
static struct family aligned_operators = {"_ZnwmSt11align_val_t", NULL};
#define FAMILY aligned_operators
ALLOCATES_2(_ZnwmSt11align_val_t, aligned(size, a, false))
ALLOCATES_2(_ZnamSt11align_val_t, _ZnwmSt11align_val_t(size, a))
ALLOCATES_3(_ZnwmSt11align_val_tRKSt9nothrow_t, _ZnwmSt11align_val_t(size, a))
ALLOCATES_3(_ZnamSt11align_val_tRKSt9nothrow_t, _ZnamSt11align_val_t(size, a))
FREES_2(_ZdlPvSt11align_val_t, free(block))
FREES_2(_ZdaPvSt11align_val_t, _ZdlPvSt11align_val_t(block, a))
FREES_3(_ZdlPvmSt11align_val_t, _ZdlPvSt11align_val_t(block, b))
FREES_3(_ZdaPvmSt11align_val_t, _ZdaPvSt11align_val_t(block, b))
FREES_3(_ZdlPvSt11align_val_tRKSt9nothrow_t, _ZdlPvSt11align_val_t(block, a))
FREES_3(_ZdaPvSt11align_val_tRKSt9nothrow_t, _ZdaPvSt11align_val_t(block, a))
#undef FAMILY

// An allocator's own `free` could not take a standard block.
#define IF_ABSENT(block) (is_absent(&FAMILY) ? (block) : NULL)

// jemalloc's. The low bits of its flags are the alignment's logarithm.
static struct family jemalloc = {"mallocx", NULL};
#define FAMILY jemalloc
enum { ALIGNMENT_BITS = 0x3f, ZEROED = 0x40 };
ALLOCATES(mallocx, (size_t size, int flags), (size, flags), size,
          aligned(size, (size_t)1 << (flags & ALIGNMENT_BITS), flags & ZEROED))
REALLOCATES(rallocx, (void *old, size_t size, int flags), (old, size, flags), size,
            IF_ABSENT(flags & (ALIGNMENT_BITS | ZEROED) ? NULL : realloc(old, size)))
FREES_2(dallocx, free(block))
FREES_3(sdallocx, dallocx(block, b))
#undef FAMILY

// tcmalloc's.
static struct family tcmalloc = {"tc_malloc", NULL};
#define FAMILY tcmalloc
ALLOCATES_1(tc_malloc, malloc(size))
ALLOCATES_ARRAY(tc_calloc, IF_ABSENT(calloc(count, size)))
REALLOCATES_2(tc_realloc, IF_ABSENT(realloc(old, size)))
FREES_1(tc_free, free(block))
FREES_2(tc_free_sized, tc_free(block))
#undef FAMILY

// mimalloc's.
static struct family mimalloc = {"mi_malloc", NULL};
#define FAMILY mimalloc
ALLOCATES_1(mi_malloc, malloc(size))
ALLOCATES_1(mi_zalloc, IF_ABSENT(calloc(1, size)))
ALLOCATES_ARRAY(mi_calloc, IF_ABSENT(calloc(count, size)))
ALLOCATES_2(mi_malloc_aligned, IF_ABSENT(aligned(size, a, false)))
ALLOCATES_2(mi_zalloc_aligned, IF_ABSENT(aligned(size, a, true)))
REALLOCATES_2(mi_realloc, IF_ABSENT(realloc(old, size)))
REALLOCATES(mi_realloc_aligned, (void *old, size_t size, size_t a), (old, size, a), size,
            IF_ABSENT(a > 16 ? NULL : realloc(old, size)))
FREES_1(mi_free, free(block))
FREES_2(mi_free_size, mi_free(block))
FREES_2(mi_free_aligned, mi_free(block))
FREES_3(mi_free_size_aligned, mi_free(block))
#undef FAMILY

// The dynamic linker calls these itself, in the middle of work that a look-up would disturb, as when
// it formats the text of `dlerror`. So each has been called once before the program starts.
__attribute__((constructor)) static void look_up_early(void) {
    bool was_inside = is_inside;
    is_inside = true;
    free(realloc(calloc(1, 1), 2));
    free(malloc(1));
    is_inside = was_inside;
}
