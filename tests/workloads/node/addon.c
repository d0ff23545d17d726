// An addon that is a function, and calls its argument. It declares the little that it needs of
// https://nodejs.org/api/n-api.html, where every handle is a pointer.
#include <stddef.h>

typedef void *handle;
int napi_get_cb_info(handle env, handle info, size_t *count, handle *args, handle *self, void **data);
int napi_call_function(handle env, handle self, handle function, size_t count, handle *args, handle *result);
int napi_create_function(handle env, const char *name, size_t len, handle (*body)(handle, handle), void *data,
                         handle *result);

// On x86-64 the frame pointer's register holds the counter, so that no chain leads out of here.
__attribute__((noinline)) static void addon_spin(void) {
#ifdef __x86_64__
    __asm__ volatile("mov $50000, %%ebp\n1: dec %%ebp\njnz 1b" ::: "rbp", "cc");
#else
    for (volatile int turn = 0; turn < 50000; turn++) {}
#endif
}

static handle addon_call(handle env, handle info) {
    size_t count = 1;
    handle callback, self, result = NULL;
    napi_get_cb_info(env, info, &count, &callback, &self, NULL);
    addon_spin();
    napi_call_function(env, self, callback, 0, NULL, &result);
    return result;
}

handle napi_register_module_v1(handle env, handle exports) {
    napi_create_function(env, "call", 4, addon_call, NULL, &exports);
    return exports;
}
