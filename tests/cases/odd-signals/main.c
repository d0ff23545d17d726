#include "variant.h"
#include <signal.h>
#include <ucontext.h>

#ifdef __i386__
#define REG_PC REG_EIP
#else
#define REG_PC REG_RIP
#endif

enum { STACK = 128 << 10 };

/* The byte before `faulty` belongs to a function with another frame size. */
void faulty(void);
__asm__(".text\n"
        ".type neighbour, @function\n"
        "neighbour: .cfi_startproc; .cfi_adjust_cfa_offset 64; call abort; .cfi_endproc\n"
        ".size neighbour, . - neighbour\n"
        ".type faulty, @function\n"
        "faulty: .cfi_startproc; ud2; ret; .cfi_endproc\n"
        ".size faulty, . - faulty\n");

FRAME void leaf(void)
{
    SPIN(10000000);
}

FRAME void on_fault(int signal, siginfo_t *info, void *context)
{
    CALL(leaf());
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_PC] += 2;
}

FRAME void on_user(int signal)
{
    CALL(faulty());
}

FRAME void recurse(int depth)
{
    PAD(1000);
    if (depth > 1)
        CALL(recurse(depth - 1));
    else
        CALL(faulty());
}

static void use_stack(void *stack)
{
    stack_t alternate = {.ss_sp = stack, .ss_size = STACK, .ss_flags = stack ? 0 : SS_DISABLE};
    REQUIRE(sigaltstack(&alternate, NULL) == 0);
}

FRAME void *worker(void *unused)
{
    use_stack(malloc(STACK));
    REPEAT(recurse(2));
    return unused;
}

FRAME void with_inner_stack(void)
{
    char stack[STACK];
    use_stack(stack);
    CALL(recurse(2));
    use_stack(NULL);
}

int main(int argc, char **argv)
{
    slice = SLICE / 2;
    struct sigaction fault = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    struct sigaction user = {.sa_handler = on_user};
    REQUIRE(sigaction(SIGILL, &fault, NULL) == 0 && sigaction(SIGUSR1, &user, NULL) == 0);
    VARIANT(TAG "first", faulty());
    VARIANT(TAG "nested", raise(SIGUSR1));
    slice = SLICE;
    VARIANT(TAG "inner", with_inner_stack());
    THREAD_VARIANT(TAG "thread", worker, NULL);
    use_stack(malloc(STACK));
    VARIANT(TAG "deep", recurse(300));
    return 0;
}
