"""Kills and suspends leakhunt and its watcher at random instants while they watch a loaded service.

    python benchmarks/watch_soak.py [--times 1000] [--python EXE] [--seed 0]

The count is for each service. Exits with status 1 if either is harmed.
"""

import argparse
import collections
import contextlib
import json
import os
import random
import signal
import socket
import sys
import time

import leaking_service
import psutil
import soak

from leakhunt.capture.linux import procfs
from leakhunt.capture.watch.watchpoints import Watchpoints

# Who gets which signal. Ctrl-Z stops leakhunt alone, and `docker pause` the watcher too.
BLOWS = [(whom, number) for whom in ("leakhunt", "watcher", "both") for number in (signal.SIGKILL, signal.SIGSTOP)]
LATEST_BLOW_SECONDS = 0.03
# A watcher that is stopped is killed after a quarter of a second.
LONGEST_ANSWER_SECONDS = 2


def threads_with(pid, field, is_wanted):
    return [each for each in procfs.threads(pid, "status").values() if is_wanted(each.split(f"{field}:")[1].split()[0])]


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the service is not as it should be")
        time.sleep(0.001)


def answer_time(port):
    """On a new connection, for which the threaded service starts a thread."""
    began = time.monotonic()
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(b"7\n")
        assert connection.makefile("rb").readline() == soak.reply_to(b"7\n")
    return time.monotonic() - began


def strike(pid, port, heap, suspects, blow, delay):
    """Returns whether a thread was standing at a hit just before, and how long the next answer took."""
    if not (child := os.fork()):
        watchpoints = Watchpoints()
        watchpoints.start(heap, suspects)
        signal.pause()
    try:
        wait_until(lambda: threads_with(pid, "TracerPid", int))
        (watcher,) = psutil.Process(child).children()
        deadline = time.monotonic() + delay
        while not (is_at_hit := threads_with(pid, "State", "t".__eq__)) and time.monotonic() < deadline:
            pass
        whom, number = blow
        for victim in {"leakhunt": [child], "watcher": [watcher.pid], "both": [child, watcher.pid]}[whom]:
            os.kill(victim, number)
        seconds = answer_time(port)
        with contextlib.suppress(psutil.NoSuchProcess):
            watcher.resume()
    finally:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    wait_until(lambda: not procfs.is_running(watcher.pid))  # it has to end by itself
    wait_until(lambda: not threads_with(pid, "TracerPid", int))
    return bool(is_at_hit), seconds


def torment(service, options):
    chance, tally = random.Random(options.seed), collections.Counter()
    with (
        leaking_service.started(options.python, service) as (pid, port),
        soak.started(options.python, "--load", str(port)) as (load, _),
    ):
        heap, suspects = leaking_service.suspects_of(pid)
        slowest = 0
        for number in range(options.times):
            suspect = suspects[chance.choice(leaking_service.KINDS)]
            blow, delay = BLOWS[number % len(BLOWS)], chance.uniform(0, LATEST_BLOW_SECONDS)
            is_at_hit, seconds = strike(pid, port, heap, [suspect], blow, delay)
            tally["kills" if blow[1] == signal.SIGKILL else "suspensions"] += 1
            tally["at_a_hit"] += is_at_hit
            slowest = max(slowest, seconds)
        result = {"service": service, **tally, "slowest_answer_seconds": round(slowest, 3)}
        return result | json.loads(load.communicate()[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--times", type=int, default=1000)
    parser.add_argument("--python", default=sys.executable, help="the services' interpreter")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=soak.SERVICES)
    options = parser.parse_args()
    results = [torment(service, options) for service in ([options.only] if options.only else soak.SERVICES)]
    print(*map(json.dumps, results), sep="\n")
    return int(any(each["wrong"] or each["slowest_answer_seconds"] > LONGEST_ANSWER_SECONDS for each in results))


if __name__ == "__main__":
    sys.exit(main())
