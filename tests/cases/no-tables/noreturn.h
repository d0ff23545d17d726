#include "variant.h"

__attribute__((noreturn)) void leaf(double end), outer(double end);
__attribute__((noreturn)) static void middle(double end);
