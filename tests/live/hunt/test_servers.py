"""Real servers on loopback, under load."""

import http.client
import itertools
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from importlib.util import find_spec

import psutil
import pytest
from harness import TARGETS, leakhunt, leakhunt_json, line_marked
from other_tools import missing

LEAKS = {"slice": 300_000, "exception": 200_000, "listener": 100_000}


@contextmanager
def gunicorn(*options):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "gunicorn", "--workers=2", f"--bind=fd://{listener.fileno()}", *options]
        with subprocess.Popen([*command, "shop:app"], cwd=TARGETS, pass_fds=[listener.fileno()]) as master:
            try:
                yield master.pid, listener.getsockname()[1]
            finally:
                master.terminate()


@contextmanager
def load(port, routes):
    """Yields the time, the route and the answer of each request so far, once the first have been answered."""
    answers, stop, warm = [], threading.Event(), threading.Event()

    def request_until_stopped():
        for route in itertools.cycle(routes):
            try:
                with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                    connection.request("GET", f"/{route}")
                    answers.append((time.time(), route, connection.getresponse().read()))
            except OSError as error:
                answers.append((time.time(), route, error))
            if len(answers) == 150:
                warm.set()
            if stop.wait(0.008):
                return

    client = threading.Thread(target=request_until_stopped)
    client.start()
    try:
        assert warm.wait(120)
        yield answers
    finally:
        stop.set()
        client.join()


def test_one_hunt_on_a_gunicorn_master_finds_its_workers_three_leaks():
    with gunicorn() as (master, port), load(port, LEAKS) as answers:
        document = leakhunt_json("hunt", master, "--every", "2s", status=1)
    assert {answer for _, _, answer in answers} == {b"ok"}
    assert len({snapshot["pid"] for snapshot in document["snapshots"]}) == 3
    findings = document["findings"]
    assert [finding["path"] for finding in findings] == [
        "shop.latest[*].base",
        "shop.failures[*].__traceback__.tb_next.tb_frame -> charge() -> local 'receipt'",
        "shop.listeners[*] -> closure of on_paid -> cell 'body'",
    ]
    end = sum(snapshot["time"] for snapshot in document["snapshots"][-2:]) / 2
    for finding, (name, size) in zip(findings, LEAKS.items(), strict=True):
        assert finding["source"] == line_marked(TARGETS / "shop.py", name)
        assert len(finding["pids"]) == 2
        requests = sum(route == name and when < end for when, route, _ in answers)
        assert finding["bytes"] == pytest.approx(requests * size, rel=0.1)


def test_a_healthy_server_is_clean_and_its_workers_agree_with_the_model():
    with gunicorn("--threads=4") as (master, port), load(port, ["healthy"]) as answers:
        document = leakhunt_json("hunt", master, "--every", "1s")
        checks = leakhunt_json("verify", document["snapshots"][-1]["pid"])["checks"]
    assert (document["verdict"], {answer for _, _, answer in answers}) == ("clean", {b"ok"})
    assert len(checks) > 5


def test_workers_that_come_and_go_are_followed():
    with gunicorn("--max-requests=400") as (master, port), load(port, ["listener"]) as answers:
        document = leakhunt_json("hunt", master, "--every", "500ms", "--rounds", 20, status=1)
    assert {answer for _, _, answer in answers} == {b"ok"}
    assert len({snapshot["pid"] for snapshot in document["snapshots"]}) > 3
    assert document["findings"][0]["path"].startswith("shop.listeners[*]")


def test_workers_that_never_last_three_rounds_are_not_called_clean():
    with gunicorn("--max-requests=20", "--preload") as (master, port), load(port, ["listener"]):
        document = leakhunt_json("hunt", master, "--every", "1.5s", "--rounds", 4, status=3)
    assert any("ended before" in note for note in document["notes"])


def test_a_multiprocessing_master_s_workers_give_one_finding(start):
    with start(sys.executable, TARGETS / "pool_of_workers.py").process as master:
        try:
            (finding,) = leakhunt_json("hunt", master.pid, "--every", "1s", status=1)["findings"]
        finally:
            master.stdin.close()
    assert (finding["path"], len(finding["pids"])) == ("__main__.results[*]", 2)
    assert master.pid not in finding["pids"]


@contextmanager
def uwsgi(*more):
    """With no threads, as is its default: each process keeps the GIL while it waits."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--master", "--max-requests=3", "--protocol=http", f"--socket=fd://{listener.fileno()}"]
        options += [
            "--min-worker-lifetime=0",
            "--die-on-term",
            "--disable-logging",
            "--reload-mercy=1",
            "--worker-reload-mercy=1",
        ]
        command = [sys.executable, "-c", "import pyuwsgi; pyuwsgi.run()", *options, *more, "--module=one_page:app"]
        with subprocess.Popen(command, cwd=TARGETS, pass_fds=[listener.fileno()]) as master:
            try:
                yield master.pid, listener.getsockname()[1]
            finally:
                master.terminate()


def worker_that_answers(port):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=20)) as connection:
        connection.request("GET", "/")
        return int(connection.getresponse().read())


@pytest.mark.parametrize("options", [[], ["--import=listening"]], ids=["traced", "listening"])
def test_uwsgi_without_threads_is_copied_but_not_cloned_and_goes_on_forking_workers(options):
    if not find_spec("pyuwsgi"):
        missing("pyuwsgi is not installed")
    with uwsgi(*options) as (master, port):
        first = worker_that_answers(port)
        problem = " ".join(leakhunt("top", "--method=clone", master, status=3).stderr.split())
        assert "sleeps without releasing the GIL" in problem and "--enable-threads" in problem
        assert "by copy" in leakhunt("top", master).stdout
        assert psutil.Process(master).num_threads() == 1
        assert len({first, *(worker_that_answers(port) for _ in range(7))}) == 3
