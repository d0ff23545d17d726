#include "burn.h"
#include <unistd.h>

__attribute__((constructor)) static void shut_in(void)
{
    REQUIRE(chroot("jailed") == 0);
}
