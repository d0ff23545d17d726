/* The code that main.c pretends to generate. It needs no relocation. */
void generated(void (*back)(void))
{
    char pad[40];
    __asm__ volatile("" : : "r"(pad) : "memory");
    back();
    __asm__ volatile("" ::: "memory");
}
