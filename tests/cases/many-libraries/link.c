#include "burn.h"

typedef void Link(void **rest);

FRAME void pass_on(void **rest)
{
    CALL(((Link *)rest[0])(rest + 1));
}
