// Makes known numbers of calls: run counts ROUNDS | requests COUNT | serve
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
// What <sys/sdt.h> would make of a probe shop:sale with one argument.
#define SALE(constraint, amount)                                                                  \
    asm volatile("990: nop\n.pushsection .note.stapsdt,\"\",\"note\"\n.balign 4\n"                \
                 ".4byte 8, 992f-991f, 3\n.asciz \"stapsdt\"\n991: .8byte 990b, 0, is_watched\n" \
                 ".asciz \"shop\", \"sale\", \"-8@%0\"\n992: .balign 4\n.popsection" ::constraint(amount))

__attribute__((section(".probes"))) volatile unsigned short is_watched;
static volatile long sink;
static long rounds;
static int (*plugin_work)(int);

KEEP void store(const char *key, long bytes) { sink += bytes + *key; }

KEEP void small(long amount) {
    for (int i = 0; i < 3; i++) store("small", 100);
    if (is_watched) SALE("r", amount);
}

KEEP void large(long amount) {
    volatile long kept = amount;
    store("large", 4096);
    if (is_watched) SALE("m", kept);
}

KEEP void *work(void *unused) {
    for (long i = 0; i < rounds; i++) small(7), large(1000), large(-1), plugin_work(0);
    return unused;
}

// Two threads and a child, which starts at once.
KEEP void counts(void) {
    pthread_t thread;
    plugin_work = dlsym(dlopen("./libplugin.so", RTLD_NOW), "plugin_work");
    if (fork() == 0) work(NULL), _exit(0);
    pthread_create(&thread, NULL, work, NULL);
    work(NULL);
    pthread_join(thread, NULL);
    wait(NULL);
}

KEEP void parse(int turns) {
    for (int i = 0; i < turns; i++) sink += i;
}

static double cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

KEEP void rebuild_index(void) {
    for (double end = cpu_ms() + 40; cpu_ms() < end;)
        for (int i = 0; i < 100000; i++) sink += i;
}

// Each way out is a tail call, and one leads into libc.
KEEP void handle(int kind) {
    if (kind == 0) parse(300);
    else if (kind == 1) rebuild_index();
    else usleep(40000);
}

KEEP void usual_request(void) { handle(0), sink++; }
KEEP void rare_request(int kind) { handle(kind), sink++; }

KEEP void requests(void) {
    for (long i = 0, every = rounds / 10; i < rounds; i++)
        i % every == every / 2 ? rare_request(1 + i / every % 2) : usual_request();
    sink++;
}

// For each line: loads the library, makes some calls, and tells what it sees of probes in itself.
KEEP void serve(void) {
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        if (line[0] == 'l') plugin_work = dlsym(dlopen("./libplugin.so", RTLD_NOW), "plugin_work");
        if (line[0] == 'w') rounds = 100, work(NULL);
        printf("%lx %d %lx\n", *(volatile long *)store, is_watched, plugin_work ? *(volatile long *)plugin_work : 0);
    }
}

int main(int argc, char **argv) {
    rounds = argc > 2 ? atol(argv[2]) : 0;
    if (!strcmp(argv[1], "counts")) counts();
    else if (!strcmp(argv[1], "requests")) requests();
    else serve();
    return 0;
}
