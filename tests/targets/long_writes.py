"""Writes long lines to its standard output, and dies if one is cut short: long_writes.py DESCRIPTOR"""

import os
import sys
import time

LINE = b"a" * 150_000 + b"b" * 150_000 + b"c" * 150_000 + b"\n"

print("ready", flush=True)
os.dup2(int(sys.argv[1]), 1)
while True:
    assert os.write(1, LINE) == len(LINE)
    end = time.monotonic() + 0.0003
    while time.monotonic() < end:
        pass
