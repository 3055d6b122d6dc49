"""The command line. Each command imports what it needs when it runs, so that --help answers at once."""

import gc
import io
import os
import sys
from typing import Any

import click

from leakhunt import __version__
from leakhunt.cli import check, export, hunt, inspect, tune, verify
from leakhunt.errors import LeakhuntError

COULD_NOT = 3
BLAS_THREADS = "OPENBLAS_NUM_THREADS"


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A name that the terminal cannot show must not cost the whole report.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except MemoryError:
            error = LeakhuntError("leakhunt ran out of memory.", "Save a snapshot, and read it on a larger machine.")
        except KeyboardInterrupt:
            error = LeakhuntError("Interrupted.", "The target is unharmed.")
        except LeakhuntError as raised:
            error = raised
        except (BrokenPipeError, click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except Exception:
            # Python's own exit status for this is 1, which would read as a leak.
            sys.excepthook(*sys.exc_info())
            error = LeakhuntError("This is a fault in leakhunt.", "Please report it, with the text above.")
        from leakhunt.report.terminal import say

        say(f"Error: {error.problem}", "bold red", stderr=True)
        say(error.remedy, stderr=True)
        ctx.exit(COULD_NOT)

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
        _load_numpy_without_threads()
        ctx.call_on_close(gc.freeze)  # the collections at exit would take a tenth of a short command's time


def _load_numpy_without_threads() -> None:
    """OpenBLAS would start a thread for each core, and their spinning would use up a container's share of the CPU."""
    is_ours = BLAS_THREADS not in os.environ
    os.environ.setdefault(BLAS_THREADS, "1")
    import numpy  # noqa: F401

    if is_ours:
        del os.environ[BLAS_THREADS]
