/* What tests.rs needs of an interpreter: its exports, and how they use what it hides. */
#define HIDDEN __attribute__((visibility("hidden"), noipa))

const int ruby_api_version[] = {3, 4, 0};
const char ruby_description[] = "ruby 3.4.1 (2024-12-25 revision 48d4efcb85)";

#pragma GCC visibility push(hidden)
__thread long before[3] = {1}, *ruby_current_ec, after;
struct { unsigned last_id; long *names, *ids; } ruby_global_symbols = {240};
int locks = 1;
#pragma GCC visibility pop

HIDDEN long rb_vm_exec(long (*compiled)(void)) { return compiled() + before[1]++ + after++; }
HIDDEN long *rb_current_ec(void) { return ruby_current_ec; }
HIDDEN void prepare(long *ec) { ruby_current_ec = ec; }

HIDDEN long entry(unsigned id)
{
    if (!locks) prepare(0);
    return id <= ruby_global_symbols.last_id ? ruby_global_symbols.ids[id] : 0;
}

long rb_id2str(unsigned long id) { return entry(id >> 4); }
long rb_profile_frames(int start) { return GET_EC[start]; }
long rb_iseq_eval(void *code) { prepare(code); return rb_vm_exec(code); }
long rb_iseq_eval_main(void *code) { prepare(0); prepare(code); return rb_vm_exec(code); }
int main(void) { return 0; }
