/* Runs children that live for 2 ms each, for some seconds of CPU time. Prints how many it took. */
#include "variant.h"
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double charged(void)
{
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    struct timeval user = children.ru_utime, system = children.ru_stime;
    return cpu_time() + user.tv_sec + system.tv_sec + (user.tv_usec + system.tv_usec) / 1e6;
}

int main(int argc, char **argv)
{
    while (charged() < SECONDS) {
        if (fork() == 0) {
            while (cpu_time() < 0.002)
                SPIN(50000);
            _exit(0);
        }
        wait(NULL);
    }
    printf("%f\n", charged());
    return 0;
}
