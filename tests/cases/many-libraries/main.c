#include "burn.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#define FOLDER "./a\nb;\\012 \xff\xfe (deleted)"
enum { LIBRARIES = 400 };

static double end;

FRAME void leaf(void)
{
    BURN_UNTIL(end);
}

int main(int argc, char **argv)
{
    void *links[LIBRARIES + 1] = {[LIBRARIES] = leaf};
    int from = open("link.so", O_RDONLY);
    REQUIRE(mkdir(FOLDER, 0700) == 0);
    for (int i = 0; i < LIBRARIES; i++) {
        char path[64];
        sprintf(path, FOLDER "/%d (deleted)", i);
        int to = open(path, O_CREAT | O_WRONLY, 0700);
        REQUIRE(sendfile(to, from, &(off_t){0}, 1 << 30) > 0 && close(to) == 0);
        REQUIRE((links[i] = dlsym(dlopen(path, RTLD_NOW), "pass_on")));
        REQUIRE(i % 2 || unlink(path) == 0);
    }
    READY();
    end = cpu_time() + SECONDS;
    CALL(((void (*)(void **))links[0])(links + 1));
    return 0;
}
