/* A program in C that loads one in C++, whose `new` is then in no global library. */
#include <dlfcn.h>

int main(void)
{
    int (*run)(void) = dlsym(dlopen("./liboperators.so", RTLD_NOW | RTLD_LOCAL), "main");
    return run();
}
