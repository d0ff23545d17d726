/* Prints the layout that a version's headers give, as Rust prints ours. For the test in layout.rs. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#if MINOR >= 14
#include <internal/pycore_interpframe.h>
#define ENTRY_OWNER FRAME_OWNED_BY_INTERPRETER
#elif MINOR >= 11
#include <internal/pycore_frame.h>
#define ENTRY_OWNER FRAME_OWNED_BY_CSTACK
#endif

#define IS(name, value) printf(#name ": %d, ", (int)(value))
#define AT(name, type, member) IS(name, offsetof(type, member))

static void threads(void)
{
    AT(runtime_interpreters, _PyRuntimeState, interpreters.head);
    AT(interpreter_next, PyInterpreterState, next);
#if MINOR == 10
    AT(interpreter_threads, PyInterpreterState, tstate_head);
#else
    AT(interpreter_threads, PyInterpreterState, threads.head);
#endif
    AT(thread_next, PyThreadState, next);
    AT(thread_interpreter, PyThreadState, interp);
    AT(thread_id, PyThreadState, thread_id);
#if MINOR == 10
    AT(thread_frame, PyThreadState, frame);
    AT(thread_cframe, PyThreadState, cframe);
    IS(cframe_frame, 0);
    AT(cframe_previous, CFrame, previous);
#elif MINOR <= 12
    IS(thread_frame, 0);
    AT(thread_cframe, PyThreadState, cframe);
    AT(cframe_frame, _PyCFrame, current_frame);
    AT(cframe_previous, _PyCFrame, previous);
#else
    AT(thread_frame, PyThreadState, current_frame);
    IS(thread_cframe, 0);
    IS(cframe_frame, 0);
    IS(cframe_previous, 0);
#endif
}

static void frames(void)
{
#if MINOR == 10
    AT(frame_previous, PyFrameObject, f_back);
    AT(frame_code, PyFrameObject, f_code);
    AT(frame_instruction, PyFrameObject, f_lasti);
#elif MINOR <= 12
    AT(frame_previous, _PyInterpreterFrame, previous);
    AT(frame_code, _PyInterpreterFrame, f_code);
    AT(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
    AT(frame_previous, _PyInterpreterFrame, previous);
    AT(frame_code, _PyInterpreterFrame, f_executable);
    AT(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if MINOR == 10
    IS(frame_entry, 0);
    IS(least_entry, 0);
#elif MINOR == 11
    AT(frame_entry, _PyInterpreterFrame, is_entry);
    IS(least_entry, true);
#else
    AT(frame_entry, _PyInterpreterFrame, owner);
    IS(least_entry, ENTRY_OWNER);
#endif
    IS(entry_is_shim, MINOR >= 12);
}

static void code(void)
{
#if MINOR == 10
    AT(code_name, PyCodeObject, co_name);
#else
    AT(code_name, PyCodeObject, co_qualname);
#endif
    AT(code_file, PyCodeObject, co_filename);
    AT(code_lines, PyCodeObject, co_linetable);
    AT(code_first_line, PyCodeObject, co_firstlineno);
#if MINOR >= 12
    AT(code_version, PyCodeObject, co_version);
#else
    IS(code_version, 0);
#endif
#if MINOR >= 11
    AT(code_bytecode, PyCodeObject, co_code_adaptive);
#else
    IS(code_bytecode, 0);
#endif
}

static void texts(void)
{
    _Static_assert(offsetof(PyASCIIObject, length) == offsetof(PyVarObject, ob_size), "");
    _Static_assert(offsetof(PyASCIIObject, hash) == offsetof(PyASCIIObject, length) + 8, "");
    _Static_assert(offsetof(PyASCIIObject, state) == offsetof(PyASCIIObject, length) + 16, "");
    AT(object_length, PyVarObject, ob_size);
    AT(bytes_data, PyBytesObject, ob_sval);
    IS(ascii_data, sizeof(PyASCIIObject));
    IS(unicode_data, sizeof(PyCompactUnicodeObject));
}

int main(void)
{
    printf("Layout { ");
    threads();
    frames();
    code();
    texts();
    printf("reserved: [0, 0, 0] }");
#if MINOR >= 13
    printf("[%zu, %zu, %zu]", offsetof(_Py_DebugOffsets, runtime_state.interpreters_head),
           offsetof(_Py_DebugOffsets, interpreter_state.next),
           offsetof(_Py_DebugOffsets, interpreter_state.threads_head));
#endif
    return 0;
}
