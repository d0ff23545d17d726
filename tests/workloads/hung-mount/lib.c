#include "burn.h"

FRAME void first(void)
{
    SPIN(1000000);
}

FRAME void second(void)
{
    SPIN(2000000);
}
