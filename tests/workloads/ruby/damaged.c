/* Passes for an interpreter whose memory is all damaged: any word may be a pointer, flags or a length. */
#include <stdint.h>

#define WORDS 512
#define FRAME_WORDS (MAJOR == 3 ? 8 : 7)

const int ruby_api_version[] = {MAJOR, MINOR, 0};
static uint64_t heap[WORDS], frames[8 * FRAME_WORDS], context[4];
__thread uint64_t *ruby_current_ec = context;
uint64_t *ruby_current_vm_ptr = heap, ruby_global_symbols[3];

void rb_id2str(void) {}
uint64_t rb_shape_get_shape_by_id(void) { return ruby_current_vm_ptr[47]; }

static uint64_t any(uint64_t count)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (state >> 24) % count;
}

static uint64_t pointer(void) { return (uint64_t)&heap[any(WORDS)]; }

static uint64_t word(void)
{
    /* Of environments, an iseq, a method entry, strings, an array and classes. */
    static const uint64_t flags[] = {0x11110003, 0x22220021, 0x44440023, 0x55550083, 0x701a,
                                     0x601a,     0x2005,     0x14005,    0x2007,     0x3002};
    switch (any(8)) {
    case 0: return any(UINT64_MAX) << any(40);
    case 1: return any(64);
    case 2:
    case 3: return flags[any(sizeof flags / sizeof *flags)];
    default: return pointer();
    }
}

/* One frame gets far enough to be described, whatever its texts then are. */
static void plant(uint64_t *frame)
{
    uint64_t *environment = &heap[2 + any(WORDS - 4)], *entry = &heap[any(WORDS - 4)], *iseq = &heap[any(WORDS - 4)];
    frame[2] = (uint64_t)iseq, frame[4] = (uint64_t)environment;
    environment[0] = any(2) ? 0x55550083 : 0x33330023, environment[-2] = (uint64_t)entry;
    entry[0] = 0x601a, entry[1] = pointer(), entry[2] = pointer();
    iseq[0] = 0x701a, iseq[2] = pointer();
}

__attribute__((noipa)) void rb_vm_exec(void)
{
    for (int index = 0; index < WORDS; index++) heap[index] = word();
    for (int index = 0; index < 8 * FRAME_WORDS; index++) frames[index] = word();
    for (int frame = 8 - any(9); frame < 8; frame++) plant(&frames[frame * FRAME_WORDS]);
    ruby_global_symbols[2] = pointer();
    context[0] = (uint64_t)frames, context[1] = any(8) ? 8 * FRAME_WORDS : word();
    context[2] = (uint64_t)&frames[any(8) * FRAME_WORDS], context[3] = any(8) ? 0 : word();
    for (volatile int turn = 0; turn < 50000; turn++) {}
}

int main(void)
{
    for (;;) rb_vm_exec();
}
