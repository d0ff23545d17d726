#include "burn.h"

FRAME void first(void)
{
    SPIN(1000000);
}

/* To step from a return address, the recorder must read the code before it. */
FRAME void second(void)
{
    CALL(first());
}
