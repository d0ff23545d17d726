#include "variant.h"

void frameless(void), label_only(void), busy_rbp(void), tail_call(void), realigning(void);

FRAME void leaf(void)
{
    SPIN(1000000);
}

void nothing(void)
{
}

/* Its frame is found through rbp, so the callee's use of that must be undone. */
FRAME void outer(void (*callee)(void), int size)
{
    PAD(size);
    CALL(callee());
}

int main(int argc, char **argv)
{
    slice = SLICE;
    VARIANT("frameless", outer(frameless, 40));
    VARIANT("label", outer(label_only, 40));
    VARIANT("busy-rbp", outer(busy_rbp, 40));
    VARIANT("tail-call", outer(tail_call, 40));
    VARIANT("realigning", outer(realigning, 40));
    return 0;
}
