"""The command line. It starts here with next to nothing imported, so that no failure escapes with Python's status 1."""

import os
import signal
import sys
from typing import NoReturn

from leakhunt.cli.failures import COULD_NOT, holding_interrupts, report
from leakhunt.cli.streams import guarded_streams


def main() -> NoReturn:
    status = COULD_NOT
    try:
        status = _run()
    except BaseException as error:
        report(error)
    finally:
        # Ctrl-C during the interpreter's teardown would print a traceback.
        signal.signal(signal.SIGINT, lambda *_: os._exit(status))
        sys.exit(status)


def _run() -> int:
    with guarded_streams():
        with holding_interrupts():
            from leakhunt.cli.commands import dispatch

        return dispatch()
