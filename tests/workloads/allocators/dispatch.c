/* An allocator that does nothing but jump through a pointer. */
#include "burn.h"

static char arena[1 << 20];

static void *from_arena(size_t size) { return arena + sizeof arena - size; }

static void *(*volatile chosen)(size_t) = from_arena;

FRAME void *je_malloc(size_t size) { return chosen(size); }

int main(void) { return !je_malloc(1 << 19); }
