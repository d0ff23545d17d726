/* A program that embeds Ruby. */
#include <ruby.h>
#include <ruby/version.h>

int main(int count, char **arguments)
{
    if (ruby_api_version[0] != RUBY_API_VERSION_MAJOR) return 1;
    RUBY_INIT_STACK;
    ruby_init();
    return ruby_run_node(ruby_options(count, arguments));
}
