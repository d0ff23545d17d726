/* usage: run THREADS PROCESSES LIBRARIES
   Every thread of every process works in each library in turn, with pauses that keep the whole
   crowd at about half a CPU. It prints a line when all are there. */
#include "burn.h"
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

static void (**works)(void);
static int libraries, members;

static void *take_turns(void *first)
{
    for (long turn = (long)first;; turn++) {
        works[turn % libraries]();
        usleep(100 * members);
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 4);
    int threads = atoi(argv[1]), processes = atoi(argv[2]);
    libraries = atoi(argv[3]), members = threads * processes;
    works = calloc(libraries, sizeof *works);
    for (int i = 0; i < libraries; i++) {
        char text[64];
        sprintf(text, "cp lib.so lib%d.so", i);
        REQUIRE(system(text) == 0);
        sprintf(text, "./lib%d.so", i);
        REQUIRE(works[i] = dlsym(dlopen(text, RTLD_NOW), "work"));
    }
    int is_first = 1;
    for (int i = 1; i < processes && is_first; i++)
        is_first = fork() != 0;
    pthread_t thread;
    for (long i = 1; i < threads; i++)
        REQUIRE(pthread_create(&thread, NULL, take_turns, (void *)i) == 0);
    if (is_first)
        puts("ready"), fflush(stdout);
    take_turns(0);
}
