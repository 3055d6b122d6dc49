"""Lets a test drive a target: each line of input calls a function, and its result goes back as JSON."""

import json
import sys


def answer(functions, greeting=None):
    print("ready" if greeting is None else json.dumps(greeting), flush=True)
    for line in sys.stdin:
        name, *arguments = line.split()
        print(json.dumps(functions[name](*arguments)), flush=True)
