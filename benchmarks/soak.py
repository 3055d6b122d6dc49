"""Takes many snapshots of two loaded services, kills or suspends leakhunt at random instants, and checks that
neither noticed.

    python benchmarks/soak.py [--snapshots 1000] [--kills 1000] [--suspensions 1000] [--method copy] [--python EXE]

The counts are for each service. Exits with status 1 if anything is amiss.
"""

import argparse
import asyncio
import contextlib
import gc
import hashlib
import itertools
import json
import os
import random
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time

SERVICES = ("threaded", "asyncio")
CONNECTIONS = 4
WARM_UP_SNAPSHOTS = 10
# A leakhunt that is suspended as it holds a thread is woken within a few tens of milliseconds.
LONGEST_HOLD_SECONDS = 5
# A clone that gets no job waits for its alarm. To save hours the soak rings that early, except once in so many kills.
FULL_WAIT_EVERY = 50
# What a service gains by itself, in one more cached thread stack or a few pages of its heap.
MAPPING_SLACK, RSS_SLACK = 4, 1 << 20


def reply_to(request):
    """Uses the allocator, floating point and vector code, any of which a careless attach would upset."""
    number = int(request)
    total = sum([(number + step) ** 0.5 for step in range(300)])
    return hashlib.sha256(request * 500).hexdigest().encode() + b" %d\n" % (total * 1000)


def keep_all_garbage():
    """SIGUSR1 prints how much there is. No snapshot before that can rightly have found more."""
    gc.collect()
    gc.disable()
    signal.signal(signal.SIGUSR1, lambda *_: print(gc.collect(), flush=True))


def serve_threaded():
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            for request in self.rfile:
                self.wfile.write(reply_to(request))

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    keep_all_garbage()
    print(server.server_address[1], flush=True)
    server.serve_forever()


async def serve_asyncio():
    async def handle(reader, writer):
        async for request in reader:
            writer.write(reply_to(request))
            await writer.drain()

    server = await asyncio.start_server(handle, "127.0.0.1", 0)
    keep_all_garbage()
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


def put_load_on(port, rest):
    """Until its input ends. A request that fails, or gets no answer, is a wrong one."""
    done, tally = threading.Event(), []

    def client(connection):
        stream = connection.makefile("rb")
        for number in itertools.count():
            try:
                connection.sendall(request := b"%d\n" % number)
                tally.append(stream.readline() == reply_to(request))
            except OSError:
                tally.append(False)
                return
            if done.wait(rest):
                return

    connections = [socket.create_connection(("127.0.0.1", port), timeout=60) for _ in range(CONNECTIONS)]
    threads = [threading.Thread(target=client, args=[connection]) for connection in connections]
    for thread in threads:
        thread.start()
    print("ready", flush=True)
    sys.stdin.read()
    done.set()
    for thread in threads:
        thread.join()
    print(json.dumps({"requests": len(tally), "wrong": tally.count(False)}))


def wait_until_left_alone(pid, hurry=False):
    """Until no thread of leakhunt's is left, and none is still on its way back from a call."""
    import psutil

    from leakhunt.capture.linux import procfs

    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        # Both kinds of thread have nearly every signal blocked, which no thread of these services does.
        masks = [text.split("SigBlk:")[1].split()[0] for text in procfs.threads(pid, "status").values()]
        if not any(int(mask, 16) for mask in masks):
            return
        for clone in psutil.Process(pid).children() if hurry else ():
            with contextlib.suppress(psutil.Error):
                clone.send_signal(signal.SIGALRM)
        time.sleep(0.005)
    raise TimeoutError(f"process {pid} is left with a thread that blocks signals")


def vital_signs(pid):
    import psutil

    from leakhunt.capture.linux import procfs

    wait_until_left_alone(pid)
    process = psutil.Process(pid)
    return {
        "threads": sorted(thread.id for thread in process.threads()),
        "children_and_zombies": [child.pid for child in process.children()],
        "descriptors": sorted(os.listdir(f"/proc/{pid}/fd")),
        "mappings": len(procfs.mappings(pid)),
        "rss": process.memory_info().rss,
    }


def wait_until_no_thread_is_held(pid):
    from leakhunt.capture.linux import procfs

    deadline = time.monotonic() + LONGEST_HOLD_SECONDS
    while any("(tracing stop)" in status for status in procfs.threads(pid, "status").values()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"a suspended leakhunt holds a thread of process {pid}")
        time.sleep(0.001)


def kill_a_leakhunt(pid, method, *, after_seconds=None, after_requests=None, first=signal.SIGKILL):
    """Kills a fork that is taking snapshots. Returns whether it had a thread under ptrace, if it was aimed at that.

    If `first` is a signal that suspends it, the target must be let go before the kill.
    """
    from leakhunt.capture.attach import take_snapshot
    from leakhunt.capture.linux import procfs
    from leakhunt.capture.linux.ptrace import Tracee

    reader, writer = os.pipe()
    if not (child := os.fork()):
        request, made = Tracee.request, itertools.count(1)

        def request_and_perhaps_die(tracee, *arguments, **options):
            result = request(tracee, *arguments, **options)
            if next(made) == after_requests:
                os.write(writer, b"%d" % (procfs.status(tracee.thread)["TracerPid"] != "0"))
                os.kill(os.getpid(), first)
            return result

        Tracee.request = request_and_perhaps_die
        try:
            while True:
                take_snapshot(pid, method=method)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
    os.close(writer)
    was_tracing = bool(select.select([reader], [], [], after_seconds)[0]) and os.read(reader, 1) == b"1"
    os.close(reader)
    os.kill(child, first)
    try:
        wait_until_no_thread_is_held(pid)
    finally:
        os.kill(child, signal.SIGKILL)
    if not os.WIFSIGNALED(os.waitpid(child, 0)[1]):
        raise RuntimeError("a snapshot failed")
    return was_tracing


def requests_in_a_snapshot(pid, method):
    from leakhunt.capture.attach import take_snapshot
    from leakhunt.capture.linux.ptrace import Tracee

    request, made = Tracee.request, []
    Tracee.request = lambda *arguments, **options: made.append(1) or request(*arguments, **options)
    try:
        take_snapshot(pid, method=method)
    finally:
        Tracee.request = request
    return len(made)


def read_often(pid, options):
    from leakhunt.capture.attach import take_snapshot
    from leakhunt.heap.graph.analysis import Heap
    from leakhunt.heap.snapshot import Place

    processes, garbage = [], []
    for _ in range(options.snapshots):
        snapshot = take_snapshot(pid, method=options.method)
        processes.append(snapshot.process)
        garbage.append(int((Heap(snapshot).unreachable & (snapshot.place < Place.UNTRACKED)).sum()))
    pauses = sorted(process.pause_ms for process in processes)
    return {
        "snapshots": options.snapshots,
        "in_doubt": sum(bool(process.doubt) for process in processes),
        "unreadable_objects": sum(process.unreadable_objects for process in processes),
        "most_garbage": max(garbage),
        "pause_ms": {"median": pauses[len(pauses) // 2], "longest": pauses[-1]},
    }


def torment(pid, options):
    from leakhunt.capture.attach import take_snapshot

    chance, method = random.Random(options.seed), options.method
    requests = max(requests_in_a_snapshot(pid, method) for _ in range(WARM_UP_SNAPSHOTS))
    before, began = vital_signs(pid), time.monotonic()
    figures = read_often(pid, options)
    seconds_each = (time.monotonic() - began) / options.snapshots
    for name, first in (("kills", signal.SIGKILL), ("suspensions", signal.SIGSTOP)):
        under_ptrace = 0
        for number in range(1, getattr(options, name) + 1):
            if number % 2:
                under_ptrace += kill_a_leakhunt(pid, method, after_requests=chance.randint(1, requests), first=first)
            else:
                kill_a_leakhunt(pid, method, after_seconds=chance.uniform(0, 1.2 * seconds_each), first=first)
            wait_until_left_alone(pid, hurry=number % FULL_WAIT_EVERY > 1 or number == 1)
        figures |= {name: getattr(options, name), f"{name}_under_ptrace": under_ptrace}
    take_snapshot(pid, method=method)
    return figures | {"before": before, "after": vital_signs(pid)}


def faults_in(result):
    before, after = result["before"], result["after"]
    faults = [name for name in ("threads", "children_and_zombies", "descriptors") if before[name] != after[name]]
    faults += [
        name for name, by in (("mappings", MAPPING_SLACK), ("rss", RSS_SLACK)) if after[name] > before[name] + by
    ]
    faults += ["unreadable objects"] if result["unreadable_objects"] else []
    faults += ["false garbage"] if result["most_garbage"] > result["real_garbage"] else []
    return faults + (["answers"] if result["wrong"] or not result["requests"] else [])


@contextlib.contextmanager
def started(python, *arguments):
    with subprocess.Popen([python, __file__, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.kill()


def soak(service, options):
    with (
        started(options.python, "--serve", service) as (server, port),
        started(options.python, "--load", port, "--rest", str(options.rest)) as (load, _),
    ):
        result = torment(server.pid, options) | json.loads(load.communicate()[0])
        server.send_signal(signal.SIGUSR1)
        result["real_garbage"] = int(server.stdout.readline())
    return {"service": service, **result, "faults": faults_in(result)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--snapshots", type=int, default=1000)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--suspensions", type=int, default=1000)
    parser.add_argument("--method", choices=("copy", "clone"), default="copy")
    parser.add_argument("--rest", type=float, default=0.01, help="the seconds between the requests of a connection")
    parser.add_argument("--python", default=sys.executable, help="the services' interpreter")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=SERVICES)
    parser.add_argument("--serve", choices=SERVICES, help=argparse.SUPPRESS)
    parser.add_argument("--load", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve_threaded() if options.serve == "threaded" else asyncio.run(serve_asyncio())
    if options.load:
        return put_load_on(options.load, options.rest)
    results = [soak(service, options) for service in ([options.only] if options.only else SERVICES)]
    print(*map(json.dumps, results), sep="\n")
    return int(any(result["faults"] for result in results))


if __name__ == "__main__":
    sys.exit(main())
