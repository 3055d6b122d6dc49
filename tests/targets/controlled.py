"""A target that holds 1,000 markers, does what a test tells it to, and reports anything that happens to it.

`during ACTIVITY` says ready, keeps the main thread at it until SIGUSR1, and then answers whether all went right.
Arguments are commands to carry out first.
"""

import contextlib
import faulthandler
import gc
import mmap
import os
import re
import resource
import select
import signal
import sys
import threading
import time

from answering import answer


class Marker:
    pass


class Enough(BaseException):
    pass


markers = [Marker() for _ in range(1000)]
events, kept, mistakes = [], [], []
commands = {}


def command(function):
    commands[function.__name__] = function
    return function


def ready():
    os.write(1, b"ready\n")


def in_thread(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def libc():
    import ctypes

    return ctypes.CDLL(None, use_errno=True)


def enough(*_):
    raise Enough


@command
def during(activity, *arguments):
    signal.signal(signal.SIGUSR1, enough)
    try:
        commands[activity](*arguments)
    except Enough:
        return not mistakes
    return False


@command
def sleep():
    ready()
    time.sleep(1000)


@command
def lock():
    held = threading.Lock()
    held.acquire()
    ready()
    held.acquire()


@command
def idle_in_asyncio(library="asyncio"):
    import asyncio

    loop = __import__(library).new_event_loop()
    woken = asyncio.Event() if sys.version_info >= (3, 10) else asyncio.Event(loop=loop)
    loop.add_signal_handler(signal.SIGUSR1, woken.set)
    loop.call_soon(ready)
    loop.run_until_complete(woken.wait())
    loop.close()
    enough()


@command
def idle_in_gevent():
    import gevent.event

    greenlets = [gevent.spawn(gevent.sleep, 1000) for _ in range(20)]
    woken = gevent.event.Event()
    gevent.signal_handler(signal.SIGUSR1, woken.set)
    gevent.spawn(ready)
    woken.wait()
    mistakes.extend(each for each in greenlets if each.dead)
    enough()


@command
def patch_with_gevent():
    from gevent import monkey

    monkey.patch_all()


def calculate():
    total = 0.1
    for step in range(2000):
        total = total * 0.999 + step / 7
    return total, (b"ab" * 3000 + b"c").find(b"c")


@command
def spin(announce=ready, go_on=lambda: True):
    expected = calculate()
    announce()
    while go_on():
        if calculate() != expected:
            mistakes.append("arithmetic")


@command
def many_threads():
    done = threading.Event()
    for _ in range(40):
        in_thread(done.wait)
    for _ in range(3):
        in_thread(spin, int, lambda: not done.is_set())
    try:
        spin()
    finally:
        done.set()


@command
def keep_the_gil():
    pattern = re.compile("(a+)+b")
    ready()
    pattern.match("a" * 100)


@command
def sleep_with_the_gil():
    """Until a byte comes."""
    import ctypes

    read, byte = ctypes.PyDLL(None).read, ctypes.create_string_buffer(1)
    ctypes.PyDLL(None).write(1, b"ready\n", 6)
    return read(0, byte, 1)


@command
def call_with_the_gil(library, function):
    import ctypes

    return getattr(ctypes.PyDLL(library), function)()


@command
def take_port_and_lock_again(path):
    """Fails if any other process still has the ones that it has just closed."""
    import fcntl
    import socket

    port = 0
    ready()
    while True:
        with open(path, "w") as lock, socket.create_server(("127.0.0.1", port)) as server:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            port = server.getsockname()[1]
            time.sleep(0.0005)


@command
def open_ring(megabytes):
    """An io_uring, with a buffer of this size pinned for it unless that is 0. False where the kernel has none."""
    import ctypes

    setup, register, size = 425, 427, int(megabytes) << 20
    if (ring := libc().syscall(setup, 8, ctypes.create_string_buffer(120))) < 0:
        return False
    kept.append(mmap.mmap(ring, 4096))
    if size:
        kept.append(ctypes.create_string_buffer(size))
        return libc().syscall(register, ring, 0, (ctypes.c_size_t * 2)(ctypes.addressof(kept[-1]), size), 1) == 0
    return True


@command
def start_threads(count):
    threading.stack_size(256 << 10)
    for _ in range(int(count)):
        in_thread(threading.Event().wait)


@command
def look_at_itself():
    import leakhunt

    try:
        leakhunt.snapshot()
    except leakhunt.LeakhuntError as error:
        return str(error)
    return "taken"


class Lingering:
    def __del__(self):
        ready()
        os.read(0, 1)


@command
def collect_slowly():
    """Stops in a finalizer until a byte comes."""
    loop = Lingering()
    loop.itself = loop
    del loop
    return gc.collect() > 0


@command
def import_from(folder, name):
    sys.path.append(folder)
    return __import__(name).__name__


@command
def fork_for_ever():
    ready()
    while True:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        if not (child := os.fork()):
            os._exit(7)
        if os.wait() != (child, 7 << 8):
            mistakes.append("another child")
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGUSR1])


@command
def allocate_under_signals():
    """Mostly in malloc, and interrupted there 20,000 times a second."""
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 5e-5, 5e-5)
    ready()
    try:
        while True:
            if sum(map(len, list(map(bytes, range(2000, 2400))))) != 879_800:
                mistakes.append("sizes")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


@command
def call(library, function):
    import ctypes

    return getattr(ctypes.CDLL(library), function)()


@command
def poll_once(milliseconds):
    poll = libc().poll
    ready()
    return poll(None, 0, int(milliseconds))


@command
def watch_everything():
    faulthandler.enable()  # gives the thread an alternate stack
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    signal.signal(signal.SIGCHLD, lambda *_: events.append("SIGCHLD"))
    os.register_at_fork(before=lambda: events.append("fork"))
    stack_before, main = alternate_stack(), threading.get_ident()
    gc.callbacks.append(lambda *_: events.append("collection"))
    sys.addaudithook(lambda event, _: threading.get_ident() == main or events.append(event))
    gc.set_threshold(1)
    sys.setprofile(lambda frame, event, _: event == "call" and events.append(frame.f_code.co_name))
    read, clear, copy = os.read, events.clear, events.copy
    ready()
    read(0, 1)
    clear()
    os.write(1, b"ready\n")
    read(0, 1)
    seen = copy()
    sys.setprofile(None)
    return {
        "events": seen,
        "same_stack": alternate_stack() == stack_before,
        "blocked": sorted(signal.pthread_sigmask(0, [])),
    }


def alternate_stack():
    import ctypes

    stack = ctypes.create_string_buffer(24)
    libc().sigaltstack(None, stack)
    return stack.raw


@command
def use_up_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
    try:
        while True:
            kept.append(os.dup(0))
    except OSError:
        return len(kept)


@command
def hold(megabytes):
    kept.append(b"\1" * (int(megabytes) << 20))


@command
def rewrite_heap(megabytes):
    """Writes to every page of its heap as fast as it can, for ever."""
    heap = bytearray(int(megabytes) << 20)
    ones = b"\1" * (len(heap) // 4096)

    def rewrite():
        while True:
            heap[::4096] = ones

    heap[::4096] = ones
    in_thread(rewrite)


@command
def rewrite_heap_without_gil(megabytes):
    """The same on two threads, in C."""
    import ctypes

    halves = [ctypes.create_string_buffer(int(megabytes) << 19) for _ in range(2)]
    started = threading.Barrier(3)

    def rewrite(half):
        ctypes.memset(half, 1, len(half))
        started.wait()
        while True:
            ctypes.memset(half, 1, len(half))

    for half in halves:
        in_thread(rewrite, half)
    started.wait()


@command
def mark_against_forks():
    kept.append(mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE))
    kept[-1].write(b"!")
    kept[-1].madvise(mmap.MADV_DONTFORK)


@command
def reserve_terabytes():
    no_reserve = 0x4000
    kept.append(mmap.mmap(-1, 4 << 40, mmap.MAP_PRIVATE | no_reserve, mmap.PROT_READ))
    kept.append(
        mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE | no_reserve, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    )


@command
def map_without_touching(path):
    """Shared memory, a file and private memory, of 64 MB each."""
    with open(path, "w+b") as file:
        file.truncate(size := 64 << 20)
        kept.extend([mmap.mmap(-1, size), mmap.mmap(file.fileno(), size, mmap.MAP_PRIVATE)])
    kept.append(mmap.mmap(-1, size, mmap.MAP_PRIVATE))


@command
def wait_in_epoll():
    """As C code that does not try again would. Returns the errno, or 0 when a byte has come."""
    import ctypes

    with select.epoll() as poller:
        poller.register(0, select.EPOLLIN)
        wait, event = libc().epoll_wait, ctypes.create_string_buffer(16)
        ready()
        result = wait(poller.fileno(), event, 1, -1)
    os.read(0, 1)
    return ctypes.get_errno() if result < 0 else 0


@command
def replace_markers_when_woken():
    """For each byte that comes, every marker gives way to a new one, at another address."""
    ready()
    while os.read(0, 1):
        markers[:] = [Marker() for _ in markers]
        os.write(1, b"%d\n" % id(markers[0]))


@command
def keep_a_meddler(folder, victim, mood):
    sys.path.append(folder)
    kept.append(__import__("meddling").arm(f"{folder}/written", int(victim), mood))


@command
def collect_for_ever():
    kept.extend([] for _ in range(300_000))
    ready()
    while True:
        gc.collect()


@command
def stay_in_a_finalizer():
    class Endless:
        def __del__(self):
            with contextlib.suppress(Enough):
                ready()
                while True:
                    mistakes.copy()

    cycle = Endless()
    cycle.itself = cycle
    del cycle
    gc.collect()
    raise Enough


@command
def map_and_unmap():
    """Takes page faults for ever, and keeps none of the pages."""

    def churn():
        while True:
            with mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE) as buffer:
                buffer[::4096] = bytes(256)
            time.sleep(0.002)

    in_thread(churn)


@command
def leak(rest=0.005):
    def handle_requests():
        while True:
            kept.append(bytes(20_000))  # the leak
            select.select([], [], [], float(rest))

    in_thread(handle_requests)


@command
def listen():
    import leakhunt

    leakhunt.listen()
    return sorted(name for name in sys.modules if name.startswith(("leakhunt", "numpy")))


@command
def become(user):
    os.setresgid(*[int(user)] * 3)
    os.setresuid(*[int(user)] * 3)


@command
def be_dumpable():
    libc().prctl(4, 1, 0, 0, 0)


@command
def fork():
    """The child lives as long as this process does."""
    (reader, writer), (started, tell) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        os.close(writer)
        os.write(tell, b"!")
        os._exit(len(os.read(reader, 1)))
    os.read(started, 1)
    return child


@command
def make_subinterpreter():
    kept.append(__import__("_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters").create())


@command
def exit_after(seconds):
    ready()
    time.sleep(float(seconds))
    sys.exit(7)


commands.update(ping=lambda: "pong", ident=threading.get_ident)
for argument in sys.argv[1:]:
    commands[argument]()
answer(commands)
