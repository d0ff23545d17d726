#include "burn.h"

void shrinking(void)
{
    SPIN(1000000);
}
