/* Works in two spans, and with a record that is not valid, until it is ended. */
#include <stdint.h>
#include <stdio.h>

void publish(void);
void enter(uint8_t id, const char *route, uint8_t valid);

#define WORK(name) \
    __attribute__((noipa)) void name(void) { for (volatile int turn = 0; turn < 200000; turn++); }
WORK(cart)
WORK(login)
WORK(between)

int main(void)
{
    publish();
    fclose(fopen("ready", "w"));
    for (;;) {
        enter(0xa1, "/cart", 1);
        cart();
        enter(0xb1, "/login", 1);
        login();
        enter(0xc1, "/none", 0);
        between();
    }
}
