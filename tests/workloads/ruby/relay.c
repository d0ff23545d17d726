/* An extension that calls back into Ruby. It declares what it uses, so one build serves all versions. */
typedef unsigned long VALUE;
VALUE rb_define_module(const char *name);
void rb_define_singleton_method(VALUE object, const char *name, VALUE (*function)(VALUE, VALUE, VALUE), int count);
VALUE rb_funcallv(VALUE receiver, unsigned long method, int count, const VALUE *arguments);
unsigned long rb_sym2id(VALUE symbol);

static VALUE relay_call(VALUE module, VALUE receiver, VALUE method)
{
    return rb_funcallv(receiver, rb_sym2id(method), 0, 0);
}

void Init_relay(void)
{
    rb_define_singleton_method(rb_define_module("Relay"), "call", relay_call, 2);
}
