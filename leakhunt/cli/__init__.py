"""The command line. Each command imports what it needs when it runs, so that --help answers at once."""

import io
import sys
from typing import Any

import click

from leakhunt import __version__
from leakhunt.cli import check, export, hunt, inspect, tune, verify
from leakhunt.errors import LeakhuntError

COULD_NOT = 3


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
def main() -> None:
    """Find what holds the memory of a running CPython process, and the line that puts it there.

    Exit status: 0 clean or waste, 1 leak, 2 wrong usage, 3 inconclusive or could not do the job.
    """
