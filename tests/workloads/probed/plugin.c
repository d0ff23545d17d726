// A library that is loaded late.
__attribute__((noipa)) int plugin_work(int number) { return number + 1; }
