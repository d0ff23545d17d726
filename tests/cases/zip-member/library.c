#include "burn.h"

FRAME static void leaf(void)
{
    SPIN(1000000);
}

FRAME void entry(void)
{
    PAD(72);
    CALL(leaf());
}
