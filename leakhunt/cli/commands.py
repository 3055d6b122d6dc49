"""The commands. Each imports what it needs when it runs, so that --help answers at once."""

import gc
import os
from typing import Any

import click

from leakhunt import __version__
from leakhunt.cli import check, export, hunt, inspect, peak, tune, verify
from leakhunt.cli.failures import WRONG_USAGE, explain, holding_interrupts

BLAS_THREADS = "OPENBLAS_NUM_THREADS"
# More than the imports make, whose collections would find nothing and take a tenth of their time.
ALLOCATIONS_PER_COLLECTION = 200_000


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (BrokenPipeError, EOFError, KeyboardInterrupt) as error:
            # click has its own ways with these, and the first would end in status 1.
            raise explain(error) from error

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=Commands,
    commands=[
        hunt.hunt,
        hunt.run,
        inspect.ps,
        inspect.snapshot,
        hunt.report,
        inspect.top,
        inspect.why,
        inspect.diff,
        peak.peak,
        inspect.gc,
        inspect.memory,
        verify.verify,
        tune.tune,
        check.check,
        export.export,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="leakhunt")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Find what holds the memory of a running CPython process, and the line that puts it there.

    Exit status: 0 clean or waste, 1 leak, 2 wrong usage, 3 inconclusive or could not do the job.
    """
    # `check` runs the user's code in this process, which should be as that code expects it.
    if ctx.invoked_subcommand != check.check.name:
        gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
        _load_numpy_without_threads()
        ctx.call_on_close(gc.freeze)  # the collections at exit would take a tenth of a short command's time


def dispatch() -> int:
    """Runs the command that the arguments name, and returns its exit status."""
    try:
        return main(prog_name="leakhunt", standalone_mode=False) or 0
    except click.UsageError as error:
        error.show()
        return WRONG_USAGE
    except click.Abort:
        raise KeyboardInterrupt from None
    except SystemExit as ending:
        # A command gives its verdict this way, as a number. With a message, the status would be 1.
        if not isinstance(ending.code, int):
            raise
        return ending.code


def _load_numpy_without_threads() -> None:
    """OpenBLAS would start a thread for each core, and their spinning would use up a container's share of the CPU."""
    is_ours = BLAS_THREADS not in os.environ
    os.environ.setdefault(BLAS_THREADS, "1")
    with holding_interrupts():
        import numpy  # noqa: F401

    if is_ours:
        del os.environ[BLAS_THREADS]
