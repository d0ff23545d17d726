/* An allocator that ends the program if it is given a block of another. */
#include <stdlib.h>

static _Alignas(16) char pool[1 << 12];
static size_t used;
int live;

static void *take(size_t size) { return live++, pool + (used += size) - size; }

static void give(char *block)
{
    if (block < pool || block >= pool + used) abort();
    live--;
}

void *_Znwm(size_t size) { return take(size); }
void *mallocx(size_t size) { return take(size); }
void *mi_malloc(size_t size) { return take(size); }
void *tc_malloc(size_t size) { return take(size); }
void _ZdlPv(void *block) { give(block); }
void dallocx(void *block) { give(block); }
void mi_free(void *block) { give(block); }
void tc_free(void *block) { give(block); }

#ifdef SIZED
void *_Znam(size_t size) { return take(size); }
void _ZdaPvm(void *block) { give(block); }
void _ZdlPvm(void *block) { give(block); }
void free_sized(void *block) { give(block); }
void mi_free_size(void *block) { give(block); }
void sdallocx(void *block) { give(block); }
void tc_free_sized(void *block) { give(block); }
#endif
