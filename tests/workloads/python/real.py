"""The standard library's own code, without end. It prints a line when it is under way."""

import argparse
import ast
import difflib
import inspect

source = inspect.getsource(argparse.HelpFormatter)
print(flush=True)
while True:
    text = ast.unparse(ast.parse(source))
    list(difflib.unified_diff(source.splitlines(), text.splitlines()))
