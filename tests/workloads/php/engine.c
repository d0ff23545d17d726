/* Has the symbols and the structures of PHP 8.2. It runs one function for a third of its time, and
 * then keeps damaging the frames, the functions and the strings. */
#include "burn.h"
#include <stdint.h>
#include <string.h>

const char powered_by[] = "X-Powered-By: PHP/" VERSION;
uintptr_t executor_globals[256], zend_execute_ex;

static struct {
    uintptr_t frames[3][10], function[32], name[5], file[5], opline[4];
} heap;

FRAME uintptr_t zend_get_executed_filename_ex(uintptr_t *function)
{
    return function[FILE_OFFSET / 8];
}

static uintptr_t string(uintptr_t *words, const char *text)
{
    words[2] = strlen(text);
    strcpy((char *)&words[3], text);
    return (uintptr_t)words;
}

static void repair(void)
{
    memset(&heap, 0, sizeof heap);
    heap.function[0] = 2;
    heap.function[1] = string(heap.name, "work");
    heap.function[10] = 1;
    heap.function[11] = (uintptr_t)heap.opline;
    heap.function[19] = string(heap.file, "/a.php");
    heap.opline[3] = 7;
    for (int i = 0; i < 3; i++) {
        heap.frames[i][0] = (uintptr_t)heap.opline;
        heap.frames[i][3] = (uintptr_t)heap.function;
        heap.frames[i][5] = i < 2 ? 0 : 1 << 17;
        heap.frames[i][6] = i < 2 ? (uintptr_t)heap.frames[i + 1] : 0;
    }
    executor_globals[61] = (uintptr_t)heap.frames;
}

FRAME void damage(void)
{
    uintptr_t *words = (uintptr_t *)&heap;
    size_t count = sizeof heap / sizeof *words;
    repair();
    for (int left = 1 + rand() % 12; left; left--) {
        uintptr_t values[] = {0, 8, -1, 1 << 17, rand(), (uintptr_t)&words[rand() % count],
                              (uintptr_t)heap.frames[rand() % 3]};
        words[rand() % count] = values[rand() % 7];
    }
    SPIN(100000);
}

FRAME void intact(double end)
{
    BURN_UNTIL(end);
}

FRAME void execute_ex(double seconds)
{
    CALL(intact(seconds / 3));
    while (cpu_time() < seconds)
        CALL(damage());
}

int main(int argc, char **argv)
{
    repair();
    CALL(execute_ex(SECONDS));
}
