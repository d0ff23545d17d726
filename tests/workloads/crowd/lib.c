#include "burn.h"

FRAME void work(void)
{
    SPIN(200000);
}
