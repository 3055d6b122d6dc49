"""Writes long lines into a pipe or a socket, and dies if one is cut short: long_writes.py CALL DESCRIPTOR"""

import os
import socket
import sys
import time

LINE = b"a" * 150_000 + b"b" * 150_000 + b"c" * 150_000 + b"\n"
PARTS = [LINE[:1000], LINE[1000:300_000], LINE[300_000:]]

call, descriptor = sys.argv[1], int(sys.argv[2])
connection = socket.socket(fileno=descriptor) if call.startswith("send") else None
write = {
    "write": lambda: os.write(descriptor, LINE),
    "writev": lambda: os.writev(descriptor, PARTS),
    "send": lambda: connection.send(LINE),
    "sendmsg": lambda: connection.sendmsg(PARTS),
}[call]
print("ready", flush=True)
while True:
    assert write() == len(LINE)
    end = time.monotonic() + 0.0003
    while time.monotonic() < end:
        pass
