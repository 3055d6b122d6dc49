"""The command that puts the model beside the real allocator and collector."""

import shutil
import sys
from pathlib import Path

import click

from leakhunt.capture.methods import Method
from leakhunt.cli.options import PID, json_option, max_pause_option, method_option


@click.command()
@click.argument("pid", type=PID, required=False)
@click.option("--python", metavar="EXE", help="Start this interpreter on built-in workloads instead.")
@method_option
@max_pause_option
@json_option
def verify(pid: int | None, python: str | None, method: Method, max_pause: float, as_json: bool) -> None:
    """Compare the model with the real allocator and collector."""
    from leakhunt.verify.output import print_comparisons

    if (pid is None) == (python is None):
        raise click.UsageError("Give either a process id or --python EXE.")
    if python is not None and not (python := shutil.which(python)):
        raise click.UsageError("--python needs an interpreter's path, or its name on PATH.")
    if python:
        from leakhunt.verify.interpreter import verify_interpreter

        comparisons, skipped = verify_interpreter(str(Path(python).absolute()))
    else:
        from leakhunt.verify.process import verify_process

        comparisons, skipped = verify_process(pid or 0, method, max_pause)
    print_comparisons(comparisons, skipped, as_json)
    sys.exit(0 if all(each.ok for each in comparisons) else 1)
