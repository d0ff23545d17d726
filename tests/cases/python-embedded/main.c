int Py_BytesMain(int, char **);

int main(int argc, char **argv)
{
    char *arguments[] = {argv[0], "-I", "-S", "work.py", argc > 1 ? argv[1] : "2"};
    return Py_BytesMain(5, arguments);
}
