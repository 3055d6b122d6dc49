"""finalizers.py FOLDER: garbage whose finalizers would act on the real world, with the collector off."""

import gc
import mmap
import os
import signal
import socket
import sys
import tempfile
from multiprocessing import shared_memory

from answering import answer

folder = sys.argv[1]
near, far = socket.socketpair()
far.setblocking(False)
board = mmap.mmap(-1, 16, mmap.MAP_SHARED)
owner = os.getpid()
gc.disable()


class Job:
    def __init__(self, path):
        self.itself = self
        self.ballast = bytes(1_000_000)
        self.directory = tempfile.TemporaryDirectory(dir=folder)
        self.connection = near.dup()
        self.segment = shared_memory.SharedMemory(create=True, size=16)
        self.files = [open(path, "a") for _ in range(8)]  # noqa: SIM115
        for file in self.files:
            file.write("buffered")

    def __del__(self):
        for act in (lambda: self.connection.send(b"bye"), self.segment.unlink, lambda: os.kill(owner, signal.SIGUSR1)):
            try:
                act()
            except OSError:
                continue
        if "write" in sys.argv:
            board[:3] = b"bye"


signals = []
signal.signal(signal.SIGUSR1, lambda *_: signals.append(1))
segment = Job(os.path.join(folder, "log")).segment.name


def world():
    try:
        heard = far.recv(9, socket.MSG_PEEK).decode()
    except BlockingIOError:
        heard = ""
    return {
        "directories": len(os.listdir(folder)) - 1,
        "written": os.path.getsize(os.path.join(folder, "log")),
        "heard": heard,
        "segment": os.path.exists(f"/dev/shm/{segment}"),
        "board": board[:3].decode().strip("\0"),
        "signals": len(signals),
    }


def collect():
    return gc.collect()


answer(globals())
