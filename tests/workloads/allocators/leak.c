/* Allocates without a pause, and loses one block in a hundred. Once it also takes a large one. */
#include "burn.h"
#include <unistd.h>

#define SITE(name) FRAME static void *name(size_t size) { void *volatile block = malloc(size); return block; }
SITE(churn)
SITE(cache)
SITE(once)
SITE(leak)

int main(void)
{
    static void *cached[16];
    void *large = NULL;
    READY();
    for (unsigned turn = 0;; turn++) {
        SPIN(20000);
        for (int i = 0; i < 98; i++) free(churn(320 + 10 * i));
        free(cached[turn % 16]);
        cached[turn % 16] = cache(800);
        leak(800);
        if (!large && turn % 64 == 0 && !access("go", F_OK)) large = once(64 << 20);
    }
}
