"""The command line, as people use and misuse it."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
import zipfile
from contextlib import suppress

import psutil
import pytest
from attaching import traced_by_another
from harness import FIXTURES, LEAKHUNT, QUICKLY, TARGETS, leakhunt, leakhunt_json

from leakhunt.cli.options import DURATION
from leakhunt.heap import file

CHECKOUT = FIXTURES / "checkout.py"
FIELDS = {
    "kind",
    "pid",
    "path",
    "types",
    "objects",
    "bytes",
    "bytes_per_second",
    "source",
    "cause",
    "fix",
    "evidence",
    "fingerprint",
}


@pytest.fixture
def checkout(start):
    return start(sys.executable, CHECKOUT)


@pytest.fixture
def zoo(start):
    return start(sys.executable, TARGETS / "every_holder.py")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("30", 30), ("30s", 30), ("1.5m", 90), ("500ms", 0.5), (" 2 MIN ", 120), ("1m30s", 90), (".5", 0.5), ("1h", 3600)],
)
def test_durations_are_read_as_people_type_them(text, seconds):
    assert DURATION.convert(text, None, None) == seconds


@pytest.mark.parametrize(
    "arguments",
    [
        *(["hunt", "1", "--every", text] for text in ("0", "-3", "soon", "1,5s", "3 4", "nan", "5x", "")),
        *(["hunt", text] for text in ("0", "gunicorn", "99999999999")),
        ["hunt", "1", "--rounds", "-1"],
        ["run"],
        ["run", "--", "no-such-program"],
        ["snapshot", "1"],
        ["verify"],
    ],
    ids=" ".join,
)
def test_wrong_usage_is_status_2(arguments):
    assert "Usage:" in leakhunt(*arguments, status=2).stderr


def test_what_cannot_be_done_is_status_3_with_a_remedy(start, checkout, tmp_path):
    shell = start("sh", "-c", "echo ready; read line")
    gone = subprocess.Popen(["true"])
    gone.wait()
    (tmp_path / "notes").write_text("not a snapshot")
    for arguments, message in [
        (["hunt", gone.pid], "is not running"),
        (["top", gone.pid], "is not running"),
        (["hunt", shell.pid], "is not CPython"),
        (["top", tmp_path / "missing"], "No such file"),
        (["report", tmp_path / "notes"], "is not a leakhunt snapshot"),
        (["report", tmp_path], "has no .leakhunt files"),
        (["snapshot", checkout.pid, "-o", tmp_path / "missing" / "file"], "There is no folder"),
        (["snapshot", checkout.pid, "-o", os.devnull], "is not a regular file"),
        (["hunt", checkout.pid, "--html", tmp_path / "missing" / "file"], "There is no folder"),
        (["why", checkout.pid, "Buss"], "Did you mean __main__.Bus"),
        (["why", checkout.pid, "0x10"], "no object at 0x10"),
    ]:
        done = leakhunt(*arguments, status=3)
        assert message in done.stderr
        assert (done.stdout, len(done.stderr.splitlines())) == ("", 2)


def test_report_gives_the_hunt_s_finding_from_its_files_in_any_order(checkout, tmp_path):
    hunted = leakhunt_json("hunt", checkout.pid, *QUICKLY, "--save", tmp_path, status=1)
    checkout.stop()
    files = sorted(tmp_path.iterdir(), reverse=True)
    reported = leakhunt_json("report", *files, files[0], status=1)
    assert hunted["findings"][0].keys() >= FIELDS
    assert reported["snapshots"] == hunted["snapshots"]
    assert [{name: each["findings"][0][name] for name in FIELDS - {"evidence"}} for each in (hunted,)] == [
        {name: finding[name] for name in FIELDS - {"evidence"}} for finding in reported["findings"]
    ]


@pytest.mark.parametrize("rounds", [1, 2])
def test_too_few_snapshots_give_suspects_and_no_verdict(start, rounds):
    target = start(
        sys.executable,
        FIXTURES / "saveall.py" if rounds == 2 else TARGETS.parent.parent / "benchmarks/big_heap.py",
        20_000,
    )
    document = leakhunt_json("hunt", target.pid, *QUICKLY, "--rounds", rounds, status=3)
    assert (document["verdict"], document["findings"][0]["suspect"]) == ("inconclusive", True)
    assert document["findings"][0]["path"].startswith("gc.garbage" if rounds == 2 else "__main__.records")


def test_a_clean_verdict_says_how_slow_a_leak_it_could_miss(start):
    done = leakhunt("hunt", start(sys.executable, CHECKOUT, "--fixed").pid, *QUICKLY)
    assert done.stdout.startswith("CLEAN  No leak was found. A leak slower than ")
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize("rounds", [100, 0])
def test_ctrl_c_reports_on_the_rounds_so_far(checkout, rounds):
    command = [*LEAKHUNT, "hunt", str(checkout.pid), "--rounds", str(rounds), *QUICKLY, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as hunt:
        log = [hunt.stderr.readline() for _ in range(4)]
        hunt.send_signal(signal.SIGINT)
        document = json.loads(hunt.stdout.read())
    assert (hunt.returncode, document["verdict"]) == (1, "leak")
    assert 4 <= len(document["snapshots"]) < 10
    assert ("__main__.bus.listeners[*]" in log[-1]) == (rounds == 0)


def test_a_terminal_gets_a_live_view(checkout):
    leader, follower = pty.openpty()
    command = [*LEAKHUNT, "hunt", str(checkout.pid), "--rounds", "0", *QUICKLY]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=follower, env=os.environ | {"TERM": "xterm"}) as hunt:
        os.close(follower)
        screen = b""
        while not re.search(rb"Waiting for round ([6-9]|\d\d)", screen):
            screen += os.read(leader, 4096)
        hunt.send_signal(signal.SIGINT)
        # Reading fails once the other end is closed. Until then, a full terminal would block the hunt.
        with suppress(OSError):
            while os.read(leader, 4096):
                pass
        assert hunt.stdout.read().startswith(b"LEAK")
    os.close(leader)
    assert all(part in screen.decode(errors="ignore") for part in ("▁", "█", "__main__.bus.listeners[*]", "\x1b["))


@pytest.mark.parametrize(
    "command",
    [[CHECKOUT], ["--", sys.executable, CHECKOUT], ["sh", "-c", f"sleep 1.5; '{sys.executable}' '{CHECKOUT}'; true"]],
)
def test_run_hunts_in_a_script_or_any_command_and_stops_it(command):
    done = leakhunt("run", *QUICKLY, "--json", *command, status=1)
    (finding,) = json.loads(done.stdout)["findings"]
    assert "listeners" in finding["path"]
    assert "ready" in done.stderr
    assert not psutil.pid_exists(finding["pid"]) or psutil.Process(finding["pid"]).status() == "zombie"


def test_run_passes_output_through_and_handles_an_early_end():
    done = leakhunt("run", "--", sys.executable, "-c", "print('hello'); raise SystemExit(7)", status=3)
    assert done.stdout.startswith("hello\nINCONCLUSIVE")
    assert "ended with status 7" in done.stdout


def test_run_with_wait_lets_the_program_finish():
    program = [sys.executable, "-c", "import time; input(); time.sleep(2); print('finished')"]
    command = [*LEAKHUNT, "run", *QUICKLY, "--rounds", "3", "--wait", "--", *program]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as run:
        assert any(line.startswith("Round 3 of 3") for line in run.stderr)
        assert run.communicate("\n")[0].startswith("finished\nINCONCLUSIVE\n\nThe process was idle")


def test_numpy_starts_no_threads_in_leakhunt_and_the_program_is_free_to():
    environment = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}
    program = [sys.executable, "-c", "import os; input(); print(os.environ.get('OPENBLAS_NUM_THREADS'))"]
    command = [*LEAKHUNT, "run", "--every", "2s", "--rounds", "3", "--", *program]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, env=environment, **pipes) as run:
        assert any(line.startswith("Round 1 of 3") for line in run.stderr)
        threads = psutil.Process(run.pid).num_threads()
        printed = run.communicate("\n")[0]
    # The main thread and the sampler.
    assert (threads, printed.splitlines()[0]) == (2, "None")


def test_run_with_trace_shows_the_allocation():
    assert f"allocated  {CHECKOUT}:" in leakhunt("run", "--trace", *QUICKLY, sys.executable, CHECKOUT, status=1).stdout


def test_ps_lists_python_processes_and_whether_they_can_be_attached_to(start, checkout):
    shell, stopped = start("sh", "-c", "echo ready; read line"), start(sys.executable, CHECKOUT)
    stopped.process.send_signal(signal.SIGSTOP)
    os.waitpid(stopped.pid, os.WUNTRACED)
    traced = start(sys.executable, CHECKOUT)
    with traced_by_another(traced.pid):
        listed = {process["pid"]: process for process in leakhunt_json("ps")["processes"]}
    assert shell.pid not in listed
    assert [listed[checkout.pid][name] for name in ("program", "attachable")] == ["checkout.py", True]
    assert listed[stopped.pid]["attachable"]
    assert "is being traced" in listed[traced.pid]["reason"]


def test_top_names_the_container_and_what_only_it_retains(start):
    program = """if True:
        class Service:
            def __init__(self):
                self.own = [bytes(1000) for _ in range(9000)]
                self.shared = [bytes(1000) for _ in range(4000)]
        service = Service()
        class Other:
            index = dict(enumerate(service.shared))
        chain = None
        for _ in range(2000):
            chain = [chain, bytes(1000)]
        print("ready", flush=True)
        input()
    """
    document = leakhunt_json("top", start(sys.executable, "-c", program).pid)
    own, shared, chain = document["holders"][:3]
    assert (own["path"], own["bytes"], own["shared_bytes"]) == (
        "__main__.service.own",
        pytest.approx(9.37e6, rel=0.01),
        0,
    )
    assert (shared["path"], shared["shared_bytes"]) == ("__main__.service.shared", 4000 * 1033)
    assert chain["path"].startswith("__main__.chain")
    assert document["types"][0]["name"] == "bytes"


def test_why_explains_a_type_or_an_address(zoo):
    by_type = leakhunt_json("why", zoo.pid, "Link")
    assert by_type["objects"] == 2000
    assert by_type["paths"][0]["path"] == "__main__.chain.previous x 1,999"
    for address in (str(zoo.greeting["slot"]), hex(zoo.greeting["slot"])):
        assert [path["path"] for path in leakhunt_json("why", zoo.pid, address)["paths"]] == ["__main__.slotted.slot"]


def test_gc_gives_the_interpreter_s_own_figures(start, python):
    program = """if True:
        import gc, json, os
        def watch(phase, info): pass
        gc.collect(); gc.collect(0); gc.collect(0)
        gc.disable(); gc.set_threshold(1234, 5, 6); gc.set_debug(gc.DEBUG_UNCOLLECTABLE); gc.callbacks.append(watch)
        gc.garbage.extend("ab")
        for _ in range(50):
            cycle = []; cycle.append(cycle)
        cycle = None
        print(json.dumps([gc.get_threshold(), gc.get_count(), gc.get_stats()]), flush=True)
        os.read(0, 1)
        print(gc.collect(), flush=True)
    """
    target = start(python, "-c", program)
    thresholds, counts, statistics = target.greeting
    state = leakhunt_json("gc", target.pid)
    assert (state["enabled"], state["thresholds"], state["counts"][1:]) == (False, thresholds, counts[1:])
    assert state["statistics"] == [{name: each[name] for name in state["statistics"][0]} for each in statistics]
    assert (state["debug_flags"], state["callbacks"], state["garbage"]) == (["DEBUG_UNCOLLECTABLE"], ["watch"], 2)
    assert "The collector is off" in leakhunt("gc", target.pid).stdout
    assert state["unreachable"] == target.ask() >= 50


def test_a_damaged_or_newer_file_is_refused_and_an_unknown_section_is_not(checkout, tmp_path):
    saved, changed = tmp_path / "saved", tmp_path / "changed"
    leakhunt("snapshot", checkout.pid, "-o", saved)
    data = saved.read_bytes()
    # Some bits of a zip mean nothing, such as its dates. Sixteen bytes inside a section always do.
    with zipfile.ZipFile(saved) as archive:
        largest = max(archive.infolist(), key=lambda member: member.compress_size)
    middle = largest.header_offset + largest.compress_size // 2
    for damaged in (
        data[:middle],
        data[:middle] + bytes(byte ^ 0xFF for byte in data[middle : middle + 16]) + data[middle + 16 :],
        data.replace(b"\n", b"\r\n"),
        b"",
    ):
        changed.write_bytes(damaged)
        assert "damaged" in leakhunt("top", changed, status=3).stderr

    def rewrite(**fields):
        with zipfile.ZipFile(saved) as source, zipfile.ZipFile(changed, "w") as copy:
            manifest = json.loads(source.read("manifest.json"))
            members = {name: source.read(name) for name in source.namelist()} | {"later": b"?"}
            for name, content in (members | {"manifest.json": json.dumps(manifest | fields)}).items():
                copy.writestr(name, content)

    rewrite(version=2)
    assert "Upgrade leakhunt" in leakhunt("top", changed, status=3).stderr
    rewrite()
    assert leakhunt("top", changed).stdout == leakhunt("top", saved).stdout


def test_importing_leakhunt_and_asking_for_help_load_no_numpy():
    program = "import sys, leakhunt.cli.commands; print(sorted({'numpy', 'rich', 'psutil'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_on_another_system_snapshots_can_be_read_and_attaching_is_refused(checkout, tmp_path):
    leakhunt("snapshot", checkout.pid, "-o", tmp_path / "saved")
    elsewhere = "import platform; platform.machine = lambda: 'arm64'; from leakhunt.cli import main; main()"
    read, attach, hunt = (
        subprocess.run([sys.executable, "-c", elsewhere, *arguments], capture_output=True, text=True, cwd=tmp_path)
        for arguments in (["top", "saved"], ["top", str(checkout.pid)], ["hunt", str(checkout.pid)])
    )
    assert "__main__.bus.listeners" in read.stdout
    assert all("Attaching needs Linux on x86-64" in each.stderr for each in (attach, hunt))


def test_report_takes_the_processes_of_one_hunt_and_no_others(start, checkout, tmp_path):
    family = start(
        "sh",
        "-c",
        f"'{sys.executable}' '{CHECKOUT}' & '{sys.executable}' '{CHECKOUT}' >/dev/null; wait",
        start_new_session=True,
    )
    try:
        leakhunt("hunt", family.pid, *QUICKLY, "--save", tmp_path / "hunt", status=1)
    finally:
        os.killpg(family.pid, signal.SIGKILL)
    assert len(leakhunt_json("report", tmp_path / "hunt", status=1)["findings"][0]["pids"]) == 2
    leakhunt("snapshot", checkout.pid, "-o", tmp_path / "other")
    assert "of different processes" in leakhunt("report", tmp_path / "hunt", tmp_path / "other", status=3).stderr


def test_a_name_that_the_terminal_cannot_show_is_spelled_out(start):
    target = start(sys.executable, "-c", "gr\u00f6\u00dfe = bytes(10**7); print('ready', flush=True); input()")
    assert r"__main__.gr\xf6\xdfe" in leakhunt("top", target.pid, env=os.environ | {"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.parametrize(
    ("body", "status", "words"), [("kept.append(bytes(500))", 1, "job.kept[*]"), ("pass", 0, "No leak was found")]
)
def test_check_writes_a_page_whatever_its_verdict(tmp_path, body, status, words):
    (tmp_path / "job.py").write_text(f"kept = []\ndef run(): {body}\n")
    leakhunt("check", "job:run", "--html", "page.html", status=status, cwd=tmp_path)
    assert words in (tmp_path / "page.html").read_text()


def test_a_file_of_each_released_format_opens_whole():
    for path in sorted((TARGETS.parent / "formats").glob("snapshot-*")):
        top = leakhunt_json("top", path)
        assert (top["holders"][0]["path"], top["holders"][0]["bytes"]) == ("__main__.orders", 56 + 8000 + 1000 * 1033)
        assert leakhunt_json("gc", path)["thresholds"] == [123, 4, 5]
        assert abs(leakhunt_json("memory", path)["unexplained"]) < 1_000_000
        with zipfile.ZipFile(path) as archive:
            sections = json.loads(archive.read("manifest.json"))["sections"]
        assert {name: len(getattr(file.load(path), name)) for name in sections} == sections
    assert path.name == f"snapshot-{file.VERSION}"
