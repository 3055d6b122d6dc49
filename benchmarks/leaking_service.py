"""A service that leaks in three ways, each of which takes another kind of watchpoint. It answers as the soak's do.

leaking_service.py threaded|asyncio
"""

import asyncio
import contextlib
import ctypes
import subprocess
import sys
import time

import soak

KINDS = ("retained", "native", "refcount")
LIBC = ctypes.CDLL(None)
LIBC.malloc.restype = ctypes.c_void_p
reply_to, kept = soak.reply_to, []


def leak_and_reply_to(request):
    kept.append(bytes(300))
    ctypes.memset(LIBC.malloc(600), 1, 600)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(request.decode().rjust(400)))
    return reply_to(request)


@contextlib.contextmanager
def started(python, service):
    """Yields its pid and its port."""
    with subprocess.Popen([python, __file__, service], stdout=subprocess.PIPE) as process:
        try:
            yield process.pid, int(process.stdout.readline())
        finally:
            process.kill()


def suspects_of(pid):
    """Its heap, and by kind of finding what a hunt would watch. It must be under load."""
    from leakhunt.capture.attach import take_snapshot
    from leakhunt.diagnose.verdict import Investigation, unchecked_findings
    from leakhunt.hunt.watching import suspect_of

    investigation = Investigation()
    for _ in range(20):
        time.sleep(1)
        history = investigation.add(take_snapshot(pid))
        findings = unchecked_findings(history)[::-1] if len(history.censuses) >= 3 else []
        if (suspects := {each.kind: suspect_of(history, each) for each in findings}).keys() >= set(KINDS):
            return history.heap, {kind: suspects[kind] for kind in KINDS}
    raise RuntimeError("the service's leaks were not all found")


if __name__ == "__main__":
    soak.reply_to = leak_and_reply_to
    soak.serve_threaded() if sys.argv[1] == "threaded" else asyncio.run(soak.serve_asyncio())
