"""A service's throughput and worst latency under full load, watched in each of the three ways and not watched.

    python benchmarks/watch_cost.py [--turns 10] [--python EXE]

Watched and unwatched periods take turns, so that a machine's drift falls on both.
"""

import argparse
import itertools
import socket
import statistics
import sys
import time

import leaking_service
import soak

from leakhunt.capture.watch.watchpoints import Watchpoints

PERIOD_SECONDS = 3  # as between a hunt's first snapshots
IN_FLIGHT = 4  # requests, so that the service never waits for the client


def load(port):
    """Returns requests a second, and the longest wait for an answer in milliseconds."""
    with socket.create_connection(("127.0.0.1", port)) as connection:
        answers, longest = connection.makefile("rb"), 0
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(b"7\n" * IN_FLIGHT)
        began = last = time.perf_counter()
        for count in itertools.count(1):
            answers.readline()
            now = time.perf_counter()
            longest, last = max(longest, now - last), now
            if now - began > PERIOD_SECONDS:
                list(itertools.islice(answers, IN_FLIGHT - 1))
                return count / (now - began), longest * 1000
            connection.sendall(b"7\n")
    raise AssertionError


def measure(service, options):
    with leaking_service.started(options.python, service) as (pid, port), Watchpoints() as watchpoints:
        with soak.started(options.python, "--load", str(port)):
            heap, suspects = leaking_service.suspects_of(pid)
        periods = {kind: [] for kind in (None, *suspects)}
        stops = dict.fromkeys(periods, 0)
        for _, kind in itertools.product(range(options.turns), periods):
            before = watchpoints.stops
            if kind:
                watchpoints.start(heap, [suspects[kind]])
            periods[kind].append(load(port))
            watchpoints.stop(pid)
            stops[kind] += watchpoints.stops - before
    for kind, figures in periods.items():
        ratios = [rate / plain for (rate, _), (plain, _) in zip(figures, periods[None], strict=True)]
        print(
            f"{service:9} {kind or 'unwatched':10} {statistics.median(rate for rate, _ in figures):8,.0f} requests/s"
            f"  x{statistics.median(ratios):.3f}  worst latency {max(ms for _, ms in figures):5.1f} ms"
            f"  {stops[kind] / options.turns / PERIOD_SECONDS:4.0f} stops/s"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--python", default=sys.executable, help="the services' interpreter")
    options = parser.parse_args()
    for service in soak.SERVICES:
        measure(service, options)


if __name__ == "__main__":
    main()
