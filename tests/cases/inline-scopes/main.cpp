#include "burn.h"

namespace shop {
namespace {
struct Parser {
    __attribute__((always_inline)) void step() { SPIN(1000000); }
    FRAME void run() { CALL(step()); }
};
struct Printer {
    __attribute__((always_inline)) void step() { SPIN(1000001); }
    FRAME void run() { CALL(step()); }
};
}

template <class Work> FRAME void each(Work work)
{
    CALL(work());
}

FRAME void serve(double end)
{
    while (cpu_time() < end) {
        CALL(each([]() __attribute__((always_inline)) { CALL(Parser().run()); }));
        CALL(each([]() __attribute__((always_inline)) { CALL(Printer().run()); }));
    }
}
}

int main(int argc, char **argv)
{
    CALL(shop::serve(cpu_time() + SECONDS));
    return 0;
}
