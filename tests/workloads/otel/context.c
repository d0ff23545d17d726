/* Publishes OpenTelemetry's process and thread contexts, as OTEP 4719 and OTEP 4947 have them. */
#define _GNU_SOURCE
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct header {
    char signature[8];
    uint32_t version, size;
    uint64_t time;
    const char *payload;
};

struct record {
    uint8_t trace[16], span[8], valid, flags;
    uint16_t size;
    uint8_t attributes[64];
};

__thread struct record *volatile otel_thread_ctx_v1;

/* A resource with service.name=shop, and the key map ["route"]. */
static const char PAYLOAD[] = "\x0a\x18\x0a\x16\x0a\x0c" "service.name" "\x12\x06\x0a\x04" "shop"
                              "\x12\x2c\x0a\x1d" "threadlocal.attribute_key_map"
                              "\x12\x0b\x2a\x09\x0a\x07\x0a\x05" "route";

void publish(void)
{
    int file = memfd_create("OTEL_CTX", MFD_CLOEXEC);
    if (ftruncate(file, 4096) != 0) _exit(1);
    struct header *header = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
    *header = (struct header){ "OTEL_CTX", 2, sizeof PAYLOAD - 1, 1, PAYLOAD };
    close(file);
}

/* All bytes of the trace's id are `id`, and all of the span's one more. */
void enter(uint8_t id, const char *route, uint8_t valid)
{
    static struct record record;
    otel_thread_ctx_v1 = NULL;
    __sync_synchronize();
    record = (struct record){ .valid = valid, .size = 2 + strlen(route), .attributes = { 0, strlen(route) } };
    memset(record.trace, id, sizeof record.trace);
    memset(record.span, id + 1, sizeof record.span);
    strcpy((char *)record.attributes + 2, route);
    __sync_synchronize();
    otel_thread_ctx_v1 = &record;
}
