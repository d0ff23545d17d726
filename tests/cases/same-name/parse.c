#include "burn.h"

FRAME static void parse(double end) { BURN_UNTIL(end); }

void (*READ)(double end) = parse;
