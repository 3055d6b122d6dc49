"""Tells whether a Python process writes its standard output without a buffer, and so drops what a write leaves over."""

import re

from leakhunt.capture.linux import procfs

OUTPUT_DESCRIPTORS = (1, 2)
UNBUFFERED_OPTION = re.compile(r"\0-[a-zA-Z]*u[a-zA-Z]*\0")
UNBUFFERED_VARIABLE = re.compile(r"(^|\0)PYTHONUNBUFFERED=[^\0]")


def is_unbuffered(pid: int) -> bool:
    arguments, environment = procfs.read(pid, "cmdline"), procfs.read(pid, "environ")
    return bool(UNBUFFERED_OPTION.search(arguments) or UNBUFFERED_VARIABLE.search(environment))
