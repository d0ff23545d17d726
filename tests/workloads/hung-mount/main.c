/* Serves lib.so over FUSE, in a mount namespace of its own, to a child that runs its code.
 *
 * While the file `hang` exists, the server reads each request and keeps back the answer, which no
 * signal can end the wait for. The child calls `first`, or `second` once `next` exists, and writes its
 * id to `target` when it needs the server no more. The protocol is that of fuse(4). */
#include "burn.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum { LIBRARY = 2, MAX_READ = 1 << 20, MAX_HELD = 1024 };

struct request {
    struct fuse_in_header header;
    union {
        struct fuse_read_in read;
        char bytes[FUSE_MIN_READ_BUFFER];
    };
};

static int device, library;

static void reply(const struct request *to, int error, void *body, size_t len)
{
    struct fuse_out_header header = {sizeof header + len, -error, to->header.unique};
    struct iovec parts[] = {{&header, sizeof header}, {body, len}};
    REQUIRE(writev(device, parts, 2) > 0 || errno == ENOENT);
}

/* Nothing is valid for any time, so the kernel asks again at every chance. */
static struct fuse_attr attributes(unsigned long node)
{
    struct stat real;
    REQUIRE(fstat(library, &real) == 0);
    mode_t mode = (node == LIBRARY ? S_IFREG : S_IFDIR) | 0755;
    return (struct fuse_attr){.ino = node, .size = real.st_size, .mode = mode, .nlink = 1};
}

static void answer(const struct request *request)
{
    static char data[MAX_READ];
    switch (request->header.opcode) {
    case FUSE_INIT: {
        struct fuse_init_out init = {.major = 7, .minor = 31, .max_write = 4096};
        reply(request, 0, &init, sizeof init);
        break;
    }
    case FUSE_LOOKUP: {
        struct fuse_entry_out entry = {.nodeid = LIBRARY, .attr = attributes(LIBRARY)};
        int exists = strcmp(request->bytes, "lib.so") == 0;
        reply(request, exists ? 0 : ENOENT, &entry, exists ? sizeof entry : 0);
        break;
    }
    case FUSE_GETATTR: {
        struct fuse_attr_out found = {.attr = attributes(request->header.nodeid)};
        reply(request, 0, &found, sizeof found);
        break;
    }
    case FUSE_OPEN: {
        /* The target keeps its pages. Later readers go past the page cache, to the server. */
        struct fuse_open_out opened = {.open_flags = FOPEN_KEEP_CACHE};
        opened.open_flags |= access("target", F_OK) == 0 ? FOPEN_DIRECT_IO : 0;
        reply(request, 0, &opened, sizeof opened);
        break;
    }
    case FUSE_READ:
        reply(request, 0, data, pread(library, data, request->read.size, request->read.offset));
        break;
    case FUSE_STATFS:
        reply(request, 0, &(struct fuse_statfs_out){0}, sizeof(struct fuse_statfs_out));
        break;
    case FUSE_FLUSH:
    case FUSE_RELEASE:
        reply(request, 0, NULL, 0);
        break;
    case FUSE_FORGET:
    case FUSE_BATCH_FORGET:
    case FUSE_INTERRUPT:
        break;
    default:
        reply(request, ENOSYS, NULL, 0);
    }
}

static void serve(void)
{
    static struct request held[MAX_HELD];
    for (int count = 0; count < MAX_HELD;) {
        if (poll(&(struct pollfd){device, POLLIN, 0}, 1, 10) > 0)
            count += read(device, &held[count], sizeof *held) > 0;
        while (count > 0 && access("hang", F_OK) != 0)
            answer(&held[--count]);
    }
}

FRAME void use_library(void)
{
    void *handle = dlopen("mnt/lib.so", RTLD_NOW);
    REQUIRE(handle && mlockall(MCL_CURRENT) == 0);
    void (*first)(void) = dlsym(handle, "first"), (*second)(void) = dlsym(handle, "second");
    FILE *id = fopen("id", "w");
    REQUIRE(id && fprintf(id, "%d", getpid()) > 0 && fclose(id) == 0 && rename("id", "target") == 0);
    for (;;)
        CALL((access("next", F_OK) == 0 ? second : first)());
}

int main(void)
{
    char options[99];
    REQUIRE((library = open("lib.so", O_RDONLY)) >= 0);
    REQUIRE((device = open("/dev/fuse", O_RDWR | O_NONBLOCK)) >= 0);
    sprintf(options, "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
    REQUIRE(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    REQUIRE(mkdir("mnt", 0755) == 0 && mount("hung", "mnt", "fuse", 0, options) == 0);
    if (fork() == 0) {
        close(device);
        CALL(use_library());
    }
    serve();
    return 1;
}
