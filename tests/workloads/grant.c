/* run MASK COMMAND...: runs the command as nobody, with exactly the capabilities in the mask. */
#include "burn.h"
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOBODY = 65534 };

int main(int argc, char **argv)
{
    REQUIRE(argc > 2);
    unsigned long mask = strtoul(argv[1], NULL, 0);
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[] = {{mask, mask, mask}, {mask >> 32, mask >> 32, mask >> 32}};
    REQUIRE(prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) == 0);
    REQUIRE(setgroups(0, NULL) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    REQUIRE(syscall(SYS_capset, &header, sets) == 0);
    for (int number = 0; number < 64; number++)
        if (mask >> number & 1)
            REQUIRE(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0) == 0);
    execv(argv[2], argv + 2);
    perror(argv[2]);
    return 1;
}
