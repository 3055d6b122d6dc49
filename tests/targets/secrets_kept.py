"""secrets_kept.py PASSWORD: keeps it wherever a service might, and leaks all of those."""

import collections
import ctypes
import io
import os
import sys
import threading
import time

PASSWORD = sys.argv[1]
LITERAL = "literal_hunter2_in_the_code"
libc = ctypes.CDLL(None)
sessions, log = [], io.StringIO()


class Session:
    def __repr__(self):
        return PASSWORD


def log_in(number):
    session = Session()
    session.text, session.data = f"{PASSWORD} {number}" * 100, bytearray(PASSWORD.encode())
    session.by_key = {PASSWORD: 1, sys.intern(PASSWORD + "_interned"): bytes(3000), PASSWORD.encode(): 3, LITERAL: 4}
    session.ordered = collections.OrderedDict({PASSWORD: [number]})
    setattr(session, PASSWORD, bytes(9000))
    try:
        raise PermissionError(f"wrong password {PASSWORD}")
    except PermissionError as error:
        session.error = error
    sessions.append(session)
    log.write(PASSWORD * 50)
    libc.strdup(PASSWORD.encode() * 200)


globals()[PASSWORD + "_global"] = bytes(2_000_000)
os.environ["DATABASE_PASSWORD"] = PASSWORD
threading.Thread(target=threading.Event().wait, name=PASSWORD, daemon=True).start()
print("ready", flush=True)
for number in range(10_000):
    log_in(number)
    time.sleep(0.01)
