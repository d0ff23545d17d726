/* Writes what `perf record --call-graph lbr -o -` would record of this program, for hosts without LBR.
 * The callers are in each sample's branch stack, and its call chain has the sampled address alone. */
#include <limits.h>
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define PID (1000ull << 32 | 1000)
#define AT(function) ((uint64_t)(function))

static uint64_t sites[3]; /* The calls of leaf, middle and outer. */
#define NOTE(index) (sites[index] = AT(__builtin_return_address(0)) - 5)

__attribute__((noipa)) static void leaf(void) { NOTE(0); }
__attribute__((noipa)) static void middle(void) { leaf(); NOTE(1); }
__attribute__((noipa)) static void outer(void) { middle(); NOTE(2); }

static void put(uint32_t type, uint16_t misc, const void *body, size_t size)
{
    struct perf_event_header header = {type, misc, sizeof header + size};
    fwrite(&header, sizeof header, 1, stdout);
    fwrite(body, size, 1, stdout);
}

int main(void)
{
    outer();
    fwrite("PERFILE2\20\0\0\0\0\0\0", 16, 1, stdout);
    struct { struct perf_event_attr attr; uint64_t id; } event = {{
        .type = PERF_TYPE_HARDWARE, .size = sizeof event.attr, .sample_period = 1000000,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CALLCHAIN
            | PERF_SAMPLE_BRANCH_STACK,
        .branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK,
    }, 1};
    put(64, 0, &event, sizeof event);
    struct { uint64_t id; char name[16]; } comm = {PID, "lbr-stacks"};
    put(PERF_RECORD_COMM, 0, &comm, sizeof comm);
    struct { uint64_t id, start, length, offset; char path[PATH_MAX]; } map = {PID, 0x401000, 0x1000, 0x1000};
    if (readlink("/proc/self/exe", map.path, sizeof map.path - 1) < 0) return 1;
    put(PERF_RECORD_MMAP, PERF_RECORD_MISC_USER, &map, sizeof map);
    for (uint64_t time = 1; time <= 100; time++) {
        uint64_t sample[] = {
            AT(leaf), PID, time * 1000000, 2, PERF_CONTEXT_USER, AT(leaf),
            3, sites[0], AT(leaf), 0, sites[1], AT(middle), 0, sites[2], AT(outer), 0,
        };
        put(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, sample, sizeof sample);
    }
}
