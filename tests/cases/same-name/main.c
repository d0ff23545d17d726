#include "burn.h"

extern void (*read_json)(double end), (*read_xml)(double end);

int main(int argc, char **argv)
{
    CALL(read_json(cpu_time() + 0.75 * SECONDS));
    CALL(read_xml(cpu_time() + 0.25 * SECONDS));
    return 0;
}
