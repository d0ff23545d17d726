#include "burn.h"

FRAME static void leaf(void)
{
    SPIN(1000000);
}

FRAME void outer(void)
{
    PAD(216);
    CALL(leaf());
}
