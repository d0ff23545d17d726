#include "variant.h"
#include <string.h>
#include <sys/mman.h>

enum { FRAMELESS = 16, FRAMED = 48, SIZE = 96 };
extern char opaque[];

FRAME void middle(char *code, int offset)
{
    CALL(((void (*)(void))(code + offset))());
}

FRAME void outer(char *code, int offset)
{
    CALL(middle(code, offset));
}

int main(int argc, char **argv)
{
    char *copy = mmap(NULL, SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(copy != MAP_FAILED);
    memcpy(copy, opaque, SIZE);
    slice = SECONDS / 4;
    VARIANT("jit-frameless", outer(copy, FRAMELESS));
    VARIANT("jit-framed", outer(copy, FRAMED));
    VARIANT("frameless", outer(opaque, FRAMELESS));
    VARIANT("framed", outer(opaque, FRAMED));
    return 0;
}
