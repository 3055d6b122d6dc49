"""Leaks all the time in a thread, and for each line that it reads does something that a tracer could upset."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

kept, received = [], []


def leak():
    while True:
        kept.append(bytes(2000))
        time.sleep(0.002)


def signals():
    """Each is sent only when the one before has come, so that none merge."""
    signal.signal(signal.SIGUSR1, lambda *_: received.append(None))
    received.clear()
    for count in range(1, 201):
        os.kill(os.getpid(), signal.SIGUSR1)
        deadline = time.monotonic() + 10
        while len(received) < count and time.monotonic() < deadline:
            time.sleep(0.0005)
    return len(received)


def children():
    if not (child := os.fork()):
        kept.append(None)
        os._exit(7)
    return [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), subprocess.call(["sh", "-c", "exit 8"])]


def long_writes():
    """The lengths that were written to a pipe which is read slowly."""
    reader, writer = os.pipe()

    def drain():
        while os.read(reader, 20_000):
            time.sleep(0.001)

    threading.Thread(target=drain).start()
    lengths = set()
    for _ in range(40):
        kept.append(None)
        lengths.add(os.write(writer, bytes(200_000)))
    os.close(writer)
    return sorted(lengths)


def write_as_children_end():
    """Returns how many characters it has written to standard error."""
    for _ in range(30):
        with subprocess.Popen(["sleep", "0.01"]):
            sys.stderr.write("a" * 200_000)
        time.sleep(0.03)
    return 30 * 200_000


def add_with_signals_blocked():
    """Returns for what share of these additions the thread was traced."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    looks = []
    for _ in range(100):
        for _ in range(5000):
            kept.append(None)
            kept.pop()
        with open("/proc/thread-self/status") as status:
            looks.append("TracerPid:\t0\n" not in status.read())
    return sum(looks) / len(looks)


def take_signals():
    for number in (signal.SIGURG, signal.SIGWINCH):
        signal.signal(number, lambda *_: received.append(None))
    return True


def count_received():
    return len(received)


def become_cat():
    os.execvp("sh", ["sh", "-c", "echo true; exec cat"])


def end():
    os._exit(9)


threading.Thread(target=leak, daemon=True).start()
print("ready", flush=True)
for line in sys.stdin:
    print(json.dumps(globals()[line.strip()]()), flush=True)
