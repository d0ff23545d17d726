#include "variant.h"

__attribute__((constructor)) static void early(int argc, char **argv)
{
    slice = SLICE;
    VARIANT("constructor", SPIN(1000000));
}
