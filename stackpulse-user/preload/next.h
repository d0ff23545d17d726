// Finds the function that a program would have called without us.
#pragma once

#include "libc.h"

// A search opens every library, so one that has failed is not made again.
#define MISSING ((void *)1)

// Functions that take each other's blocks. All come from where the first is, so no two allocators are mixed.
struct family {
    const char *first;
    // A handle for `dlsym`, or `MISSING`; null until it is needed.
    void *scope;
};

// That function of the current `FAMILY`, or null if there is none.
#define NEXT(name)                                                   \
    ({                                                               \
        static void *known;                                          \
        void *next = __atomic_load_n(&known, __ATOMIC_RELAXED);      \
        if (UNLIKELY(!next)) next = look_up(&FAMILY, #name, &known); \
        next == MISSING ? NULL : next;                               \
    })

// Before 2.34, glibc's `dlsym` calls `calloc`, and does without the memory if that fails.
static __thread bool is_looking_up;

// Where the linker has put this library.
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));

struct nth_path {
    size_t skip;
    const char *path;
};

static int find_nth_path(struct loaded_object *object, size_t size, void *context) {
    (void)size;
    struct nth_path *nth = context;
    if (nth->skip--) return 0;
    nth->path = object->path;
    return 1;
}

// `RTLD_NEXT` does not see what came with `dlopen`, as libstdc++ does with an extension of Python.
// The library that has the function stays loaded from then on.
static void *local_library_with(const char *name) {
    // The program itself comes first.
    for (size_t index = 1;; index++) {
        // A callback that opened the library would take the linker's locks in the wrong order.
        struct nth_path nth = {.skip = index};
        if (!dl_iterate_phdr(find_nth_path, &nth)) return MISSING;
        void *library = dlopen(nth.path, RTLD_LAZY | RTLD_NOLOAD);
        if (!library) continue;
        char *function = dlsym(library, name);
        if (function && (function < __ehdr_start || function >= _end)) return library;
        dlclose(library);
    }
}

static void *find_in(void *scope, const char *name) {
    is_looking_up = true;
    void *function = dlsym(scope, name);
    is_looking_up = false;
    // The program must not find our error.
    if (!function) dlerror();
    return function;
}

// Of two threads that search at once, the first decides for both.
static void *scope_of(struct family *family) {
    void *scope = __atomic_load_n(&family->scope, __ATOMIC_ACQUIRE);
    if (scope) return scope;
    void *found = RTLD_NEXT;
    if (!find_in(RTLD_NEXT, family->first)) {
        found = local_library_with(family->first);
        dlerror();
    }
    bool is_first =
        __atomic_compare_exchange_n(&family->scope, &scope, found, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
    return is_first ? found : scope;
}

// Whether we have found no allocator for it. That stays so, since its blocks then come from `malloc`.
static bool is_absent(struct family *family) {
    return __atomic_load_n(&family->scope, __ATOMIC_ACQUIRE) == MISSING;
}

__attribute__((noinline, cold)) static void *look_up(struct family *family, const char *name, void **known) {
    if (is_looking_up) return NULL;
    void *scope = scope_of(family);
    void *function = scope == MISSING ? NULL : find_in(scope, name);
    __atomic_store_n(known, function ? function : MISSING, __ATOMIC_RELEASE);
    return function;
}
