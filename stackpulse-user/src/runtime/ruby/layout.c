/* Prints the members of layouts.rs, as a version's internal headers give them. */
#ifdef MJIT_MIN_HEADER
#include MJIT_MIN_HEADER
#else
#include <ruby/ruby.h>

#include "internal/class.h"
#include "iseq.h"
#include "vm_core.h"
#endif

#define IS(name, value) printf(#name " %d\n", (int)(value))
#define AT(name, type, member) IS(name, __builtin_offsetof(type, member))

typedef struct rb_iseq_constant_body body_t;

static void frames(void)
{
    AT(context_stack, rb_execution_context_t, vm_stack);
    AT(context_stack_words, rb_execution_context_t, vm_stack_size);
    AT(context_frame, rb_execution_context_t, cfp);
    AT(context_tag, rb_execution_context_t, tag);
    IS(frame_size, sizeof(rb_control_frame_t));
    AT(frame_pc, rb_control_frame_t, pc);
    AT(frame_iseq, rb_control_frame_t, iseq);
    AT(frame_environment, rb_control_frame_t, ep);
    AT(frame_jit_return, rb_control_frame_t, jit_return);
}

static void code(void)
{
    AT(iseq_body, rb_iseq_t, body);
    AT(body_size, body_t, iseq_size);
    AT(body_bytecode, body_t, iseq_encoded);
    AT(body_path, body_t, location.pathobj);
    AT(body_label, body_t, location.label);
    AT(body_first_line, body_t, location.first_lineno);
    IS(first_line_shift, sizeof(((body_t *)0)->location.first_lineno) == sizeof(VALUE));
    AT(body_lines, body_t, insns_info.body);
    AT(body_line_count, body_t, insns_info.size);
    AT(body_line_index, body_t, insns_info.succ_index_table);
    IS(line_size, sizeof(struct iseq_insn_info_entry));
    AT(method_class, rb_callable_method_entry_t, defined_class);
    AT(method_definition, rb_callable_method_entry_t, def);
    AT(definition_code, rb_method_definition_t, body);
    AT(definition_name, rb_method_definition_t, original_id);
    AT(definition_serial, rb_method_definition_t, method_serial);
}

static void names(void)
{
    IS(last_operator, tLAST_OP_ID);
    AT(string_embedded, struct RString, as.embed.ary);
    IS(singleton_bit, __builtin_ctz(RUBY_FL_SINGLETON));
#define IN_CLASS(name, member) IS(name, sizeof(struct RClass) + __builtin_offsetof(rb_classext_t, member))
#if VERSION == 31
    AT(class_extension, struct RClass, ptr);
    AT(class_variables, rb_classext_t, iv_tbl);
#elif VERSION == 32
    IN_CLASS(class_variables, iv_ptr);
#else
    IN_CLASS(class_path, classpath);
    IN_CLASS(class_attached, as.singleton_class.attached_object);
#endif
}

int main(void)
{
    printf("version %d.%d\n", VERSION / 10, VERSION % 10);
    frames();
    code();
    names();
}
