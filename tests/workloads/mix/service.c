#include "burn.h"
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { WORKERS = 2, ORDERS = 4000, PAGES = 200, LINE = 40 };

struct order { int id, cents; };
struct cache { char *pages[PAGES]; int count; };

static int by_price(const void *one, const void *other)
{
    return ((const struct order *)one)->cents - ((const struct order *)other)->cents;
}

FRAME static char *render(unsigned *seed)
{
    struct order *orders = malloc(ORDERS * sizeof *orders);
    char *page = malloc(ORDERS * LINE), *end = page;
    REQUIRE(orders && page);
    for (int i = 0; i < ORDERS; i++) orders[i] = (struct order){i, rand_r(seed) % 100000};
    qsort(orders, ORDERS, sizeof *orders, by_price);
    for (int i = 0; i < ORDERS; i++)
        end += snprintf(end, LINE, "<li>%d: %.2f</li>", orders[i].id, orders[i].cents / 100.0);
    free(orders);
    return page;
}

FRAME static void remember(struct cache *cache, const char *page)
{
    if (cache->count == PAGES)
        while (cache->count > 0) free(cache->pages[--cache->count]);
    REQUIRE(cache->pages[cache->count++] = strdup(page));
}

FRAME static void handle(struct cache *cache, unsigned *seed)
{
    char *page = render(seed);
    remember(cache, page);
    CALL(free(page));
}

FRAME static void *serve(void *number)
{
    struct cache cache = {0};
    for (unsigned seed = (long)number;;) {
        handle(&cache, &seed);
        usleep(2000 + rand_r(&seed) % 8000);
    }
}

int main(void)
{
    pthread_t thread;
    for (long i = 0; i < WORKERS; i++) REQUIRE(pthread_create(&thread, NULL, serve, (void *)i) == 0);
    pause();
}
