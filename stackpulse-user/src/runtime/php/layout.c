/* Prints the members of layouts.rs, as a version's headers give them. */
#include <php.h>
#include <stddef.h>
#include <zend_generators.h>

/* What stackpulse-ebpf/src/runtime/php takes to be the same in all versions. */
#define ALWAYS(value, expected) _Static_assert((value) == (expected), #value)
ALWAYS(offsetof(zend_execute_data, opline), 0);
ALWAYS(offsetof(zend_execute_data, func), 24);
ALWAYS(offsetof(zend_execute_data, This.value), 32);
ALWAYS(offsetof(zend_execute_data, This.u1.type_info), 40);
ALWAYS(offsetof(zend_execute_data, prev_execute_data), 48);
ALWAYS(offsetof(zend_function, type), 0);
ALWAYS(offsetof(zend_function, common.fn_flags), 4);
ALWAYS(offsetof(zend_function, common.function_name), 8);
ALWAYS(offsetof(zend_function, common.scope), 16);
ALWAYS(offsetof(zend_class_entry, name), 8);
ALWAYS(offsetof(zend_string, h), 8);
ALWAYS(offsetof(zend_string, len), 16);
ALWAYS(offsetof(zend_string, val), 24);
ALWAYS(offsetof(zend_op, lineno), 24);
ALWAYS(sizeof(zend_op), 32);
ALWAYS(IS_OBJECT, 8);
ALWAYS(ZEND_CALL_TOP, 1 << 17);
ALWAYS(ZEND_CALL_GENERATOR, 1 << 24);
ALWAYS(ZEND_ACC_CALL_VIA_TRAMPOLINE, 1 << 18);
ALWAYS(ZEND_INTERNAL_FUNCTION, 1);
ALWAYS(ZEND_USER_FUNCTION, 2);
ALWAYS(ZEND_EVAL_CODE, 4);

#define AT(name, type, member) printf(#name " %zu\n", offsetof(type, member))

int main(void)
{
    printf("version %d.%d\n", PHP_MAJOR_VERSION, PHP_MINOR_VERSION);
    AT(globals_frame, zend_executor_globals, current_execute_data);
    AT(function_opline_count, zend_op_array, last);
    AT(function_oplines, zend_op_array, opcodes);
    AT(function_file, zend_op_array, filename);
    AT(function_first_line, zend_op_array, line_start);
    AT(generator_frame, zend_generator, execute_data);
    AT(generator_delegate, zend_generator, node.parent);
}
