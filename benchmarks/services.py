"""Hunts Wagtail, Celery and FastAPI under irregular load: as they come, and with 2 kB kept on one request in 20.

    python benchmarks/services.py [--configurations NAME ...] [--only healthy|planted] [--hunts 20] [--save DIR]

Needs redis-server on PATH. The first run installs the services under XDG_CACHE_HOME. Exits with status 1 if a healthy
service is called a leak, a planted list is not the first finding of a leak, or a hunt or its load fails.
"""

import argparse
import contextlib
import itertools
import json
import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import DEVNULL, PIPE

APPS = Path(__file__).resolve().parent / "service_apps"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "leakhunt" / "services"
BIN, PROJECT = CACHE / "venv" / "bin", CACHE / "wagtail"
GUNICORN = "gunicorn mysite.wsgi --bind 127.0.0.1:{port} --workers {workers}"
COMMANDS = {
    "wagtail": GUNICORN,
    "wagtail-recycled": GUNICORN + " --max-requests 50",
    "celery": "celery --app celery_app worker --pool prefork --concurrency 2",
    "fastapi": "uvicorn fastapi_app:app --host 127.0.0.1 --port {port}",
}
PLANTED_IN, PLANTED_PATH = ("wagtail", "celery", "fastapi"), "planted.KEPT"
# Requests a second. Wagtail's are dear, and only a planted run needs the full rate.
RATE, LIGHT_RATE = 20, 8
HUNT_TIMEOUT = 300
# An idle or broken service is never called a leak, so a hunt counts only if its requests were answered.
MOST_FAILED = 0.01

stopping = threading.Event()


def environment(planted=False, port=0):
    # Celery's own variables would override the loopback broker.
    return {name: value for name, value in os.environ.items() if not name.startswith("CELERY_")} | {
        "PYTHONPATH": f"{APPS}{os.pathsep}{PROJECT}",
        "DJANGO_SETTINGS_MODULE": "wagtail_settings",
        "PLANTED": "1" if planted else "",
        "PORT": str(port),
    }


def prepare():
    """Makes the venv and the Wagtail project, unless the cache has them from the same inputs."""
    inputs = "".join((APPS / name).read_text() for name in ("requirements.txt", "wagtail_content.py"))
    stamp = CACHE / "made-from"
    if stamp.exists() and stamp.read_text() == inputs:
        return
    print(f"Installing the services in {CACHE}", file=sys.stderr)
    stamp.unlink(missing_ok=True)
    shutil.rmtree(PROJECT, ignore_errors=True)
    PROJECT.mkdir(parents=True)
    for command in (
        [sys.executable, "-m", "venv", BIN.parent],
        [BIN / "pip", "install", "--requirement", APPS / "requirements.txt"],
        [BIN / "wagtail", "start", "mysite", "."],
    ):
        subprocess.run(command, cwd=PROJECT, stdout=DEVNULL, check=True)
    for arguments in (["manage.py", "migrate"], ["manage.py", "collectstatic"], [APPS / "wagtail_content.py"]):
        subprocess.run([BIN / "python", *arguments], cwd=PROJECT, env=environment(), stdout=DEVNULL, check=True)
    stamp.write_text(inputs)


@contextlib.contextmanager
def started(command, **options):
    """In a process group of its own, so that its workers can be ended with it."""
    with subprocess.Popen(command, text=True, start_new_session=True, **{"stdin": DEVNULL} | options) as process:
        try:
            yield process
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def pause(seconds):
    if stopping.wait(seconds):
        raise InterruptedError


def read_line(process):
    while not select.select([process.stdout], [], [], 0)[0]:
        pause(0.05)
    if not (line := process.stdout.readline()):
        raise RuntimeError("the service did not answer")
    return line


@contextlib.contextmanager
def under_load(configuration, planted, seed, workers=2):
    """Yields the master process, and a function that counts the requests answered and failed so far."""
    service = configuration.split("-")[0]
    rate = LIGHT_RATE if service == "wagtail" and not planted else RATE
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        logs = CACHE / "logs"
        logs.mkdir(exist_ok=True)
        log = stack.enter_context(open(logs / f"{configuration}-{seed}{'-planted' * planted}.log", "w"))
        # gunicorn puts a control socket in the runtime folder, which two masters cannot share.
        env = environment(planted, port) | {"XDG_RUNTIME_DIR": folder}

        def start(*command, **options):
            options = {"cwd": folder, "env": env, "stdout": log, "stderr": log} | options
            return stack.enter_context(started(list(map(str, command)), **options))

        if service == "wagtail":
            shutil.copy(PROJECT / "db.sqlite3", folder)
        if service == "celery":
            # Celery would otherwise set up Django, which this application does not use.
            del env["DJANGO_SETTINGS_MODULE"]
            start("redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "")
        program, *arguments = COMMANDS[configuration].format(port=port, workers=workers).split()
        master = start(BIN / program, *arguments)
        load = start(BIN / "python", APPS / "load.py", service, rate, seed, stdin=PIPE, stdout=PIPE)

        def counts():
            print(file=load.stdin, flush=True)
            return [int(count) for count in read_line(load).split()]

        read_line(load)
        yield master, counts


def hunt(name, pid, options):
    command = [*shlex.split(options.leakhunt), "hunt", str(pid), "--json"]
    command += ["--save", str(options.save / name)] if options.save else []
    deadline = time.monotonic() + HUNT_TIMEOUT
    with started(command, stdout=PIPE, stderr=PIPE) as process:
        while time.monotonic() < deadline:
            pause(0)
            with contextlib.suppress(subprocess.TimeoutExpired):
                output, errors = process.communicate(timeout=0.2)
                break
        else:
            output, errors = "", f"no verdict in {HUNT_TIMEOUT} s"
    try:
        return json.loads(output)
    except ValueError:
        return {"verdict": "error", "findings": [], "snapshots": [], "notes": errors.strip().splitlines()[-1:]}


def judge(name, planted, master, counts, options):
    """Hunts once, prints a line, and returns the verdict and whether it is right."""
    before, began = counts(), time.monotonic()
    report = hunt(name, master.pid, options)
    seconds = time.monotonic() - began
    answered, failed = (now - then for now, then in zip(counts(), before, strict=True))
    verdict, first = report["verdict"], next(iter(report["findings"]), None)
    if planted:
        right = verdict == "leak" and (first["path"] or "").startswith(PLANTED_PATH)
    else:
        right = verdict in ("clean", "waste", "inconclusive")
    right = right and failed < MOST_FAILED * answered and master.poll() is None
    if first:
        detail = f"{first['path'] or first['kind']} {first['bytes_per_second'] * 60 / 1000:+,.0f} kB/min"
    else:
        detail = next(iter(report["notes"]), "")
    sys.stdout.write(
        f"{'ok' if right else 'WRONG':5} {name:26} {verdict:12} {seconds:3.0f} s {len(report['snapshots']):3} snapshots"
        f" {answered:5} answered {failed} failed  {detail}\n"
    )
    sys.stdout.flush()
    return verdict, right


def run(configuration, seed, stages, options):
    """Starts a service, and hunts it at each stage."""
    pause(0)
    results, planted = [], stages == ("planted",)
    try:
        with under_load(configuration, planted, seed) as (master, counts):
            warm_at = time.monotonic() + options.warm
            for stage in stages:
                pause(0 if stage == "start" else max(0, warm_at - time.monotonic()))
                results.append(judge(f"{configuration}-{seed}-{stage}", planted, master, counts, options))
    except (RuntimeError, BrokenPipeError) as error:
        print(f"WRONG {configuration}-{seed}: {error}; see {CACHE / 'logs'}", flush=True)
    return [(planted, *result) for result in results + [("error", False)] * (len(stages) - len(results))]


def plan(options):
    if options.only != "planted":
        runs = ((name, seed) for seed in itertools.count(options.seed) for name in options.configurations)
        for left in range(options.hunts, 0, -2):
            yield *next(runs), ("start", "warm")[:left]
    if options.only != "healthy":
        yield from ((name, options.seed, ("planted",)) for name in options.configurations if name in PLANTED_IN)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--configurations", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--only", choices=("healthy", "planted"))
    parser.add_argument("--hunts", type=int, default=20, help="of healthy services, in all")
    parser.add_argument("--jobs", type=int, default=2, help="services at a time")
    parser.add_argument("--seed", type=int, default=0, help="the first one")
    parser.add_argument("--warm", type=float, default=120, metavar="SECONDS", help="of load before a warm hunt")
    parser.add_argument("--leakhunt", default=shlex.join([sys.executable, "-m", "leakhunt"]), metavar="COMMAND")
    parser.add_argument("--save", type=Path, metavar="DIR", help="keep each hunt in a folder of its name")
    options = parser.parse_args()
    if not (runs := list(plan(options))):
        parser.error("these options leave nothing to hunt")
    for program in shlex.split(options.leakhunt)[:1] + ["redis-server"] * ("celery" in options.configurations):
        if not shutil.which(program):
            parser.error(f"cannot find {program}")
    prepare()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    try:
        with ThreadPoolExecutor(options.jobs) as pool:
            results = [result for some in pool.map(lambda each: run(*each, options), runs) for result in some]
    except InterruptedError:
        return 130
    for title, kind in (("healthy", False), ("planted", True)):
        if some := [(verdict, right) for planted, verdict, right in results if planted == kind]:
            verdicts, rights = zip(*some, strict=True)
            tally = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in sorted(set(verdicts)))
            print(f"{title}: {sum(rights)} of {len(rights)} right ({tally})")
    return int(not all(right for *_, right in results))


if __name__ == "__main__":
    sys.exit(main())
