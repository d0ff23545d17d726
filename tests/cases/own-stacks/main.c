#include "variant.h"
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <ucontext.h>

enum { STACK = 1 << 20, SMALL = 16 << 10, TASKS = 200 };

void call_on(void (*function)(void), void *top);
void switch_to(void **saved, void *sp);

static ucontext_t scheduler, tasks[TASKS];
static void *scheduler_sp, *fiber_sp;
static _Alignas(16) char in_bss[STACK];

FRAME void leaf(void)
{
    SPIN(1000000);
}

FRAME void recurse(int depth)
{
    PAD(1000);
    if (depth > 1)
        CALL(recurse(depth - 1));
    else
        CALL(leaf());
}

FRAME void hop(void)
{
    CALL(call_on(leaf, in_bss + STACK));
}

FRAME void task(int index, int depth)
{
    for (;;) {
        recurse(depth);
        swapcontext(&tasks[index], &scheduler);
    }
}

static void make_task(int index, char *stack, size_t size, int depth)
{
    REQUIRE(getcontext(&tasks[index]) == 0);
    tasks[index].uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    makecontext(&tasks[index], (void (*)(void))task, 2, index, depth);
}

FRAME void fiber(void)
{
    for (;;) {
        recurse(2);
        switch_to(&fiber_sp, scheduler_sp);
    }
}

FRAME void *worker(void *unused)
{
    REPEAT(recurse(200));
    return unused;
}

FRAME void *switching_worker(void *unused)
{
    char *stack = malloc(SMALL);
    REPEAT(call_on(leaf, stack + SMALL));
    return unused;
}

FRAME int cloned(void *unused)
{
    VARIANT("shallow", leaf());
    VARIANT("clone", recurse(100));
    return 0;
}

int main(int argc, char **argv)
{
    slice = SLICE;
    char *heap = malloc(STACK), *packed = malloc(TASKS * SMALL);
    VARIANT("call-on", call_on(leaf, heap + STACK));
    VARIANT("two-hops", call_on(hop, heap + STACK));
    THREAD_VARIANT("thread-hop", switching_worker, NULL);

    int turn = 0;
    for (int i = 0; i < TASKS; i++)
        make_task(i, packed + i * SMALL, SMALL, 2);
    VARIANT("packed", swapcontext(&scheduler, &tasks[turn++ % TASKS]));
    make_task(0, heap, STACK, 600);
    VARIANT("deep", swapcontext(&scheduler, &tasks[0]));

    void **frame = (void **)(in_bss + STACK) - 8;
    frame[6] = fiber;
    frame[7] = NULL;
    fiber_sp = frame;
    VARIANT("fiber", switch_to(&scheduler_sp, fiber_sp));

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    REQUIRE(pthread_attr_setstack(&attributes, malloc(STACK), STACK) == 0);
    THREAD_VARIANT("set-stack", worker, &attributes);
    REQUIRE(waitpid(clone(cloned, (char *)malloc(STACK) + STACK, CLONE_VM | SIGCHLD, NULL), NULL, 0) > 0);
    return 0;
}
