/* enter ROOT PROGRAM ARGUMENT: runs a program with a mount point as its root. */
#include "burn.h"
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    REQUIRE(chdir(argv[1]) == 0);
    /* An initramfs cannot be pivoted away from, but it can be covered. */
    if (syscall(SYS_pivot_root, ".", ".") == 0)
        REQUIRE(umount2(".", MNT_DETACH) == 0);
    else
        REQUIRE(mount(".", "/", NULL, MS_MOVE, NULL) == 0 && chroot(".") == 0);
    return execv(argv[2], argv + 2);
}
