/* For cases with many variants. Each has a thread name of its own, and a slice of CPU time. */
#pragma once
#include "burn.h"
#include <pthread.h>

/* <sys/prctl.h> needs kernel headers, which 32-bit builds may lack. */
int prctl(int option, ...) __asm__("prctl");
enum { PR_SET_NAME = 15 };

#define SLICE (SECONDS / 12)

__attribute__((unused)) static double slice;

/* Repeats a statement for one slice. */
#define REPEAT(statement) for (double end_ = cpu_time() + slice; cpu_time() < end_;) CALL(statement)
#define VARIANT(name, statement) do { \
    prctl(PR_SET_NAME, name); \
    REPEAT(statement); \
    prctl(PR_SET_NAME, "run"); \
} while (0)

/* Runs a function to its end in a new thread, which inherits the name. */
INLINE void in_thread(void *(*function)(void *), const pthread_attr_t *attributes)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, attributes, function, NULL) == 0 && pthread_join(thread, NULL) == 0);
}
#define THREAD_VARIANT(name, function, attributes) do { \
    prctl(PR_SET_NAME, name); \
    in_thread(function, attributes); \
    prctl(PR_SET_NAME, "run"); \
} while (0)
