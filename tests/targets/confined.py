"""Runs a command under a seccomp filter: `confined.py CALL=ACTION,... COMMAND...`. Other calls are allowed."""

import ctypes
import errno
import os
import struct
import sys

CALLS = {"madvise": 28, "clone": 56, "kill": 62, "getrlimit": 97, "getrusage": 98, "ptrace": 101, "mount": 165}
CALLS |= {"keyctl": 250, "unshare": 272, "bpf": 321, "perf_event_open": 298, "clone3": 435, "close_range": 436}
CALLS["process_vm_readv"] = 310
ACTIONS = {"kill": 0x80000000, "deny": 0x50000 | errno.EPERM, "absent": 0x50000 | errno.ENOSYS, "allow": 0x7FFF0000}
# Calls that are told by their first argument: a fork with no exit signal, and one that makes namespaces.
LOAD, IF_EQUAL, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x45, 0x06
SPECIAL = {"silent_fork": ("clone", IF_EQUAL, 0), "new_namespace": ("clone", IF_ANY_BIT, 0x7E020000)}
SPECIAL["fork_with_shared_descriptors"] = ("clone", IF_EQUAL, 0x400)

program = []
for name, action in (rule.split("=") for rule in sys.argv[1].split(",")):
    call, test, value = SPECIAL.get(name, (name, None, None))
    on_argument = [(LOAD, 0, 0, 16), (test, 0, 1, value)] if test else []
    program += [(LOAD, 0, 0, 0), (IF_EQUAL, 0, len(on_argument) + 1, CALLS[call]), *on_argument]
    program.append((RETURN, 0, 0, ACTIONS[action]))
program.append((RETURN, 0, 0, ACTIONS["allow"]))
code = ctypes.create_string_buffer(b"".join(struct.pack("<HBBI", *instruction) for instruction in program))
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == 0  # PR_SET_NO_NEW_PRIVS
assert prctl(22, 2, struct.pack("HP", len(program), ctypes.addressof(code))) == 0  # PR_SET_SECCOMP
os.execvp(sys.argv[2], sys.argv[2:])
