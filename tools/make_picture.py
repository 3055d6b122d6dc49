"""Makes docs/report.png, the picture in the README, from a real hunt in fixtures/checkout.py. Needs chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
# Python gives a script's code its absolute path. Run this way, the report has the short one.
PROGRAM = "import runpy, sys; sys.path.insert(0, '.'); runpy.run_path('checkout.py', run_name='shop')"
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--hide-scrollbars", "--virtual-time-budget=2000"),
    "--window-size=1100,1520",
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
LEAK = 1


def main() -> None:
    chromium = shutil.which("chromium") or sys.exit("chromium is not on PATH.")
    with tempfile.TemporaryDirectory() as scratch:
        page = Path(scratch, "report.html")
        hunt = [sys.executable, "-m", "leakhunt", "run", "--html", str(page), "--", sys.executable, "-c", PROGRAM]
        if subprocess.run(hunt, cwd=PROJECT / "fixtures").returncode != LEAK:
            sys.exit("The hunt did not find the leak.")
        screenshot = f"--screenshot={PROJECT / 'docs/report.png'}"
        subprocess.run([chromium, *FLAGS, f"--user-data-dir={scratch}/profile", screenshot, page.as_uri()], check=True)


if __name__ == "__main__":
    main()
