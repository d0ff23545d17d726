/* Prints the members of layouts.rs, as a version's headers give them. */
#define Py_BUILD_CORE 1
#define NDEBUG
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#if MINOR >= 14
#include <internal/pycore_frame.h>
#include <internal/pycore_interpframe.h>
#define ENTRY_OWNER FRAME_OWNED_BY_INTERPRETER
#elif MINOR >= 11
#include <internal/pycore_frame.h>
#define ENTRY_OWNER FRAME_OWNED_BY_CSTACK
#endif

#if MINOR >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_object.h>
#else
/* No header of 3.10 has it. This is the start of that in `Objects/dict-common.h`. */
struct _dictkeysobject {
    Py_ssize_t dk_refcnt, dk_size;
    void *dk_lookup;
    Py_ssize_t dk_usable, dk_nentries;
    char dk_indices[];
};
#endif

#define IS(name, value) printf(#name " %d\n", (int)(value))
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
    AT(cframe_previous, CFrame, previous);
#elif MINOR <= 12
    AT(thread_cframe, PyThreadState, cframe);
    AT(cframe_frame, _PyCFrame, current_frame);
    AT(cframe_previous, _PyCFrame, previous);
#else
    AT(thread_frame, PyThreadState, current_frame);
#endif
#if MINOR >= 15
    AT(thread_base_frame, PyThreadState, base_frame);
#endif
}

static void gil(void)
{
    typedef struct _gil_runtime_state Gil;
    _Static_assert(offsetof(Gil, locked) == offsetof(Gil, last_holder) + 8, "");
    _Static_assert(offsetof(Gil, switch_cond) == offsetof(Gil, cond) + sizeof(PyCOND_T) + sizeof(PyMUTEX_T), "");
#if MINOR >= 12
    AT(interpreter_gil, PyInterpreterState, ceval.gil);
#else
    AT(runtime_gil, _PyRuntimeState, ceval.gil);
#endif
    AT(gil_holder, Gil, last_holder);
    AT(gil_condition, Gil, cond);
#ifdef Py_GIL_DISABLED
    _Static_assert(offsetof(Gil, enabled) == 0, "");
    IS(gil_is_optional, 1);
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
#if MINOR == 11
    AT(frame_entry, _PyInterpreterFrame, is_entry);
    IS(least_entry, true);
#elif MINOR >= 12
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
#endif
#if MINOR >= 11
    AT(code_bytecode, PyCodeObject, co_code_adaptive);
#endif
#if MINOR >= 14 && defined(Py_GIL_DISABLED)
    _Static_assert(offsetof(_PyCodeArray, entries) == 8, "");
    AT(code_copies, PyCodeObject, co_tlbc);
    AT(frame_copy, _PyInterpreterFrame, tlbc_index);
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
    PyASCIIObject string = { .state.kind = 1 };
    unsigned state;
    memcpy(&state, &string.state, sizeof state);
    IS(string_kind_bit, __builtin_ctz(state));
}

static void objects(void)
{
#if MINOR >= 12
    AT(interpreter_modules, PyInterpreterState, imports.modules);
#else
    AT(interpreter_modules, PyInterpreterState, modules);
#endif
    /* A module's first member, which no header of 3.10 gives. */
    IS(module_dict, sizeof(PyObject));
    AT(object_type, PyObject, ob_type);
    AT(type_size, PyTypeObject, tp_basicsize);
    AT(type_flags, PyTypeObject, tp_flags);
    AT(type_dict_offset, PyTypeObject, tp_dictoffset);
    AT(type_keys, PyHeapTypeObject, ht_cached_keys);
    AT(dict_keys, PyDictObject, ma_keys);
    AT(dict_values, PyDictObject, ma_values);
    AT(keys_count, PyDictKeysObject, dk_nentries);
    AT(keys_indices, PyDictKeysObject, dk_indices);
#if MINOR >= 11
    AT(keys_size, PyDictKeysObject, dk_log2_index_bytes);
    AT(keys_kind, PyDictKeysObject, dk_kind);
    AT(values_first, PyDictValues, values);
#else
    AT(keys_size, PyDictKeysObject, dk_size);
#endif
#if MINOR >= 13
    IS(managed_dict, MANAGED_DICT_OFFSET);
#elif MINOR >= 11
    IS(managed_dict, -3 * 8);
#endif
}

static void tasks(void)
{
    _Static_assert(offsetof(PyWeakReference, wr_object) == sizeof(PyObject), "");
    _Static_assert(offsetof(PyCellObject, ob_ref) == sizeof(PyObject), "");
    _Static_assert(offsetof(PyMethodObject, im_self) == sizeof(PyObject) + 8, "");
    IS(object_size, sizeof(PyObject));
    AT(type_name, PyTypeObject, tp_name);
    AT(type_base, PyTypeObject, tp_base);
    AT(thread_dict, PyThreadState, dict);
    AT(list_items, PyListObject, ob_item);
    AT(tuple_items, PyTupleObject, ob_item);
    AT(set_mask, PySetObject, mask);
    AT(set_table, PySetObject, table);
    AT(function_name, PyFunctionObject, func_qualname);
    AT(function_closure, PyFunctionObject, func_closure);
#if MINOR >= 11
    AT(generator_state, PyGenObject, gi_frame_state);
    AT(generator_frame, PyGenObject, gi_iframe);
    IS(state_created, FRAME_CREATED);
    IS(state_running, FRAME_EXECUTING);
    AT(frame_slots, _PyInterpreterFrame, localsplus);
    IS(awaited_depth, MINOR >= 15 ? 2 : 1);
#endif
#if MINOR >= 14
    AT(frame_top, _PyInterpreterFrame, stackpointer);
#elif MINOR >= 11
    AT(frame_top, _PyInterpreterFrame, stacktop);
#endif
}

int main(void)
{
#ifdef Py_GIL_DISABLED
    printf("version 3.%dt\n", MINOR);
#else
    printf("version 3.%d\n", MINOR);
#endif
    threads();
    gil();
    frames();
    code();
    texts();
    objects();
    tasks();
#if MINOR >= 13
    AT(published_interpreters, _Py_DebugOffsets, runtime_state.interpreters_head);
    AT(published_next, _Py_DebugOffsets, interpreter_state.next);
    AT(published_threads, _Py_DebugOffsets, interpreter_state.threads_head);
    AT(published_modules, _Py_DebugOffsets, interpreter_state.imports_modules);
    AT(published_thread_size, _Py_DebugOffsets, thread_state.size);
    AT(published_gil, _Py_DebugOffsets, interpreter_state.ceval_gil);
#endif
    return 0;
}
