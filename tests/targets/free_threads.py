"""What threads do to a heap when they truly run at once."""

import collections
import ctypes
import gc
import sys
import threading
import time

from answering import answer

ITEMS_PER_SHELF = 50


class Item:
    def __init__(self, number):
        self.number = number
        self.parts = [str(number), (number, float(number))]


class Left:
    """Made by a thread that has ended."""


class Lost:
    pass


class Knot:
    def __init__(self):
        self.itself = self


def in_thread(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


libc = ctypes.PyDLL(None)  # unlike CDLL, this makes calls without reaching a safe point


def new_gate():
    semaphore = ctypes.create_string_buffer(64)
    libc.sem_init(semaphore, 0, 0)
    return semaphore


def wait_until_asleep(thread, gate):
    with open(f"/proc/self/task/{thread.native_id}/syscall", "rb", buffering=0) as call:
        while hex(ctypes.addressof(gate)).encode() not in call.read():
            call.seek(0)


shelf = {number: Item(number) for number in range(ITEMS_PER_SHELF)}
recent = collections.deque(maxlen=100)
rounds, errors, kept = {}, [], []
threading.excepthook = lambda failure: errors.append(repr(failure.exc_value))


def churn(name):
    """Replaces what other threads made, in containers that they share, and starts threads that end at once."""
    for count in range(sys.maxsize):
        number = count % ITEMS_PER_SHELF
        shelf[number] = Item(number)
        recent.append([Knot(), dict.fromkeys(range(count % 30)), bytes(count % 3000)])
        assert shelf[number].parts[0] == str(number)
        if count % 200 == 0:
            in_thread(lambda: recent.append(Left())).join()
        rounds[name] = count


def start_churning(count):
    for name in range(int(count)):
        in_thread(churn, name)
    return progress(int(count))


def progress(threads=None):
    """Returns once every thread has done more work, with the errors so far."""
    before = dict.fromkeys(range(threads), -1) if threads else dict(rounds)
    while not errors and any(rounds.get(name, -1) == count for name, count in before.items()):
        time.sleep(0.01)
    return errors


def leave(count):
    """Nothing refers to the lost ones, so only a walk of the ended thread's memory can find them."""

    def make():
        for _ in range(int(count)):
            kept.append(Left())
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(Lost()))
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(complex(len(kept))))

    in_thread(make).join()


def hand_over(count):
    """Drops cycles and bytes that a thread made, while that thread sleeps."""
    box, never_opened = [], new_gate()

    def make():
        box.extend(each for _ in range(int(count)) for each in (Knot(), bytes(1000)))
        ctypes.CDLL(None).sem_wait(never_opened)

    # A thread that still runs would take its objects back at once.
    wait_until_asleep(in_thread(make), never_opened)
    box.clear()


def run_nameless():
    """Leaves a function that only a running frame holds, with a reference that its count does not show."""
    started, names = threading.Event(), {}
    exec("def nameless(started, forever):\n started.set()\n forever.wait()", names)
    in_thread(lambda: names["nameless"](started, threading.Event()))
    started.wait()
    return id(names.pop("nameless"))


def fill(megabytes, size):
    kept.extend(bytes([1]) * int(size) for _ in range(int(megabytes) * 1_000_000 // int(size)))


def thin_out():
    kept[:] = kept[::10]


def work():
    in_thread(remember).join()


def remember():
    for _ in range(60):
        kept.append(bytes(2000))  # in a thread


def save_garbage():
    gc.set_debug(gc.DEBUG_SAVEALL)
    globals()["work"] = lambda: [Knot() for _ in range(2000)] and gc.collect()


def compile_again():
    globals()["work"] = lambda: all(compile("first + second", "made", "eval") for _ in range(500))


gate = new_gate()


def block():
    """Returns the id of a thread that stays in a C call until `unblock`."""
    thread = in_thread(libc.sem_wait, gate)
    wait_until_asleep(thread, gate)
    return thread.native_id


def unblock():
    libc.sem_post(gate)


def ping():
    return "pong"


if "--no-collector" in sys.argv:
    gc.disable()
answer(globals())
