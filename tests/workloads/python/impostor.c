/* Has the structures of CPython 3.14, without its code: `impostor wait` and `impostor damage`. */
#define Py_BUILD_CORE 1
#define NDEBUG
#include <Python.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_interpframe.h>
#include <internal/pycore_runtime.h>

#ifdef VERSION
#undef PY_VERSION_HEX
#define PY_VERSION_HEX VERSION
#endif

__attribute__((section(".PyRuntime"), used))
_PyRuntimeState _PyRuntime = { .debug_offsets = _Py_DebugOffsets_INIT(_Py_Debug_Cookie) };

typedef struct {
    PyASCIIObject head;
    char text[8];
} String;

static PyInterpreterState interpreter;
static struct {
    struct _gil_runtime_state gil;
    PyThreadState threads[4];
    _PyInterpreterFrame frame;
    PyCodeObject code;
    String name;
    PyBytesObject lines;
} objects, sound;
static pthread_cond_t other = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t started;

/* The last thread waits for something that is not the lock. */
static void *await(void *argument)
{
    PyThreadState *thread = argument;
    int is_last = thread == &objects.threads[3];
    thread->thread_id = (unsigned long)pthread_self();
    pthread_setname_np(pthread_self(), is_last ? "other" : "waiter");
    pthread_barrier_wait(&started);
    pthread_mutex_lock(&objects.gil.mutex);
    for (;;)
        pthread_cond_wait(is_last ? &other : &objects.gil.cond, &objects.gil.mutex);
    return NULL;
}

/* Changes a few words to numbers that are too large, and to pointers that make cycles. */
static void damage(void)
{
    uintptr_t *words = (uintptr_t *)&objects;
    size_t count = sizeof objects / sizeof *words;
    objects = sound;
    objects.code.co_version = rand();
    interpreter.next = rand() % 16 ? NULL : &interpreter;
    for (int left = rand() % 64; left > 0; left--) {
        uintptr_t values[] = { 0, -1, 1UL << 63, rand(), (uintptr_t)&objects.frame,
                               (uintptr_t)objects.threads, (uintptr_t)&words[rand() % count] };
        words[rand() % count] = values[rand() % 7];
    }
}

int main(int count, char **arguments)
{
    _PyInterpreterFrame entry = { .owner = FRAME_OWNED_BY_INTERPRETER };
    objects.name = (String){ { .length = 4, .state = { .kind = 1, .compact = 1, .ascii = 1 } }, "fake" };
    objects.code.co_qualname = objects.code.co_filename = (PyObject *)&objects.name;
    objects.code.co_linetable = (PyObject *)&objects.lines;
    objects.code.co_firstlineno = 1;
    objects.frame.f_executable.bits = (uintptr_t)&objects.code;
    objects.frame.previous = &entry;
    for (int index = 0; index < 4; index++) {
        objects.threads[index].interp = &interpreter;
        objects.threads[index].next = index < 3 ? &objects.threads[index + 1] : NULL;
    }
    objects.threads->thread_id = (unsigned long)pthread_self();
    objects.threads->current_frame = &objects.frame;
    objects.gil.last_holder = interpreter.threads.head = objects.threads;
    objects.gil.locked = 1;
    interpreter.ceval.gil = &objects.gil;
    _PyRuntime.interpreters.head = &interpreter;
    sound = objects;

    int waits = count > 1 && strcmp(arguments[1], "wait") == 0;
    pthread_t thread;
    pthread_barrier_init(&started, NULL, waits ? 4 : 1);
    for (int index = 1; waits && index < 4; index++)
        pthread_create(&thread, NULL, await, &objects.threads[index]);
    pthread_barrier_wait(&started);
    puts("");
    fflush(stdout);
    for (;;) {
        if (!waits)
            damage();
        for (volatile int turn = 0; turn < 50000; turn++) {}
    }
}
