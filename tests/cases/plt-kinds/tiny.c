#ifdef IFUNC
static void chosen(void)
{
}

static void *choose(void)
{
    return chosen;
}

void tiny(void) __attribute__((ifunc("choose")));
#else
void tiny(void)
{
}
#endif
