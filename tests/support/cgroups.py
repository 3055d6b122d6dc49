"""Cgroups for a test's targets, of whichever version the kernel has."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from attaching import need_root, wait_until

from leakhunt.capture.linux.cgroups import cgroups_of


class Group:
    """A cgroup that a test has made."""

    def __init__(self, folder):
        self.folder = folder
        self.prefix = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', folder]

    def file(self, *names):
        """The first that this version has."""
        found = [self.folder / name for name in names if (self.folder / name).exists()]
        return found[0] if found else pytest.skip(f"this version of cgroups has no {names[0]}")

    def set(self, name, value):
        self.file(name).write_text(str(value))

    def count(self, event):
        words = self.file("memory.events", "memory.oom_control").read_text().split()
        return int(words[words.index(event) + 1])

    def fill_to(self, share, limits=("memory.max", "memory.limit_in_bytes")):
        limit = int(int(self.file("memory.current", "memory.usage_in_bytes").read_text()) / share)
        self.file(*limits).write_text(str(limit))
        return limit

    @contextmanager
    def frozen(self):
        switch, state = self.file("cgroup.freeze", "freezer.state"), self.file("cgroup.events", "freezer.state")
        on, off = ("FROZEN", "THAWED") if switch == state else ("1", "0")
        switch.write_text(on)
        try:
            wait_until(lambda: {"FROZEN", "frozen 1"} & {*state.read_text().splitlines()})
            yield
        finally:
            switch.write_text(off)

    def remove(self):
        wait_until(lambda: not self.file("cgroup.threads", "tasks").read_text())
        self.folder.rmdir()


def own_cgroup(controller):
    need_root()
    own = cgroups_of(os.getpid(), controller)[:1]
    if not (own and os.access(own[0].folder, os.W_OK)):
        pytest.skip("needs a writable cgroup")
    if controller and not own[0].words("tasks") and controller.encode() not in own[0].words("cgroup.subtree_control"):
        pytest.skip(f"needs a cgroup that passes on the {controller} controller")
    return Path(own[0].folder)
