"""One hunt in an aarch64 guest, which is all that CI has time for. AARCH64_ROOT is from tools/aarch64_guest.sh."""

import io
import json
import os
import subprocess
import tarfile

from harness import FIXTURES, PROJECT, leakhunt_json

# All that the guest can hand over is its output, so that is an archive. The x86-64 snapshot is of a released format.
IN_GUEST = """
mkdir /results && cd /results
python3 -m leakhunt top --json /project/tests/formats/snapshot-1 >top.json 2>log
program=/project/fixtures/checkout.py
python3 -m leakhunt run --json --rounds 5 --every 1s --save saved -- python3 $program >hunt.json 2>>log
busybox tar c .
"""


def test_a_hunt_finds_the_leak_and_each_processor_reads_the_others_snapshots(tmp_path):
    assert os.environ["AARCH64_ROOT"]
    command = [PROJECT / "tools/in_vm.sh", "env", "-i", "PATH=/usr/bin:/bin", "bash", "-c", IN_GUEST]
    archive = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=600).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as results:
        for member in filter(tarfile.TarInfo.isfile, results):
            (tmp_path / os.path.basename(member.name)).write_bytes(results.extractfile(member).read())
    print((tmp_path / "log").read_text())
    top, hunt = (json.loads((tmp_path / name).read_text()) for name in ("top.json", "hunt.json"))
    assert top["holders"] == leakhunt_json("top", PROJECT / "tests/formats/snapshot-1")["holders"]

    snapshots = [path for path in tmp_path.iterdir() if path.name not in ("log", "top.json", "hunt.json")]
    lines = (FIXTURES / "checkout.py").read_text().splitlines()
    for document in (hunt, leakhunt_json("report", *snapshots, status=1)):
        (finding,) = document["findings"]
        assert (document["verdict"], finding["kind"]) == ("leak", "retained")
        assert finding["path"].startswith("__main__.bus.listeners[*]")
        assert "bus.listeners.append" in lines[int(finding["source"].rpartition(":")[2]) - 1]
    check = hunt["findings"][0]["check"]
    assert check["real"] and not check["doubtful"]
