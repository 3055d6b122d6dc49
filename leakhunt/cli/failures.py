"""Turns whatever ends a command early into a problem and a remedy."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from leakhunt.errors import LeakhuntError

WRONG_USAGE, COULD_NOT = 2, 3


@contextmanager
def holding_interrupts() -> Iterator[None]:
    """Ctrl-C waits until the block ends. An import would lose it, or turn it into an error of another kind."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def explain(error: BaseException) -> LeakhuntError:
    """Prints the traceback too, if the fault is leakhunt's own."""
    match error:
        case LeakhuntError():
            return error
        # Before 3.12, a class statement that is interrupted raises RuntimeError instead.
        case KeyboardInterrupt() | RuntimeError(__cause__=KeyboardInterrupt()):
            return LeakhuntError("Interrupted.", "The target is unharmed.")
        case MemoryError():
            return LeakhuntError("leakhunt ran out of memory.", "Save a snapshot, and read it on a larger machine.")
        case OSError() | RuntimeError(args=("can't start new thread",)):
            return LeakhuntError(
                f"The system refused: {error}.",
                "Check the names given, the working folder, free space and `ulimit -a`.",
            )
        case ImportError():
            return LeakhuntError(f"leakhunt cannot load what it needs: {error}.", "Install it again.")
    sys.excepthook(type(error), error, error.__traceback__)
    return LeakhuntError("This is a fault in leakhunt.", "Please report it, with the text above.")


def report(error: BaseException) -> None:
    explained = explain(error)
    try:
        from leakhunt.report.terminal import say

        say(f"Error: {explained.problem}", "bold red", stderr=True)
        say(explained.remedy, stderr=True)
    except Exception:
        # What stopped the command, such as a lack of memory or descriptors, may keep rich from loading too.
        print(f"Error: {explained.problem}", explained.remedy, sep="\n", file=sys.stderr)
