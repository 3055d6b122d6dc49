"""Standard streams whose failure cannot cut a command short. click and rich would exit with status 1."""

import io
import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from leakhunt.errors import LeakhuntError

STDOUT, STDERR = 1, 2


class Outlet(io.FileIO):
    """Drops what it cannot write, and remembers why."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest:
                # Another program may have made a shared pipe or terminal non-blocking.
                if (written := super().write(rest)) is None:
                    select.select([], [self], [])
                rest = rest[written:]
        except OSError as error:
            self.failure = error
        return size


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Fails at the end if output was lost. A reader that has left, as `head` does, has had all that it wanted."""
    _fill_closed_descriptors()
    output = _guard("stdout", STDOUT)
    _guard("stderr", STDERR)
    try:
        yield
    finally:
        with suppress(ValueError):  # a function under `check` may have closed it
            sys.stdout.flush()
    if output.failure and not isinstance(output.failure, BrokenPipeError):
        raise LeakhuntError(f"Cannot write to standard output: {output.failure.strerror}.", "Send it to another place.")


def _fill_closed_descriptors() -> None:
    """Otherwise the next file to be opened would take a closed stream's number, and get its text."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= STDERR:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def _guard(name: str, descriptor: int) -> Outlet:
    """The new stream has the old one's encoding and buffering."""
    outlet, old = Outlet(descriptor, "w", closefd=False), getattr(sys, name)
    outlet.name = f"<{name}>"
    is_unbuffered = getattr(old, "write_through", False)
    stream = io.TextIOWrapper(
        outlet if is_unbuffered else io.BufferedWriter(outlet),
        getattr(old, "encoding", "utf-8"),
        # A name that the terminal cannot show must not cost the whole report.
        errors="backslashreplace",
        line_buffering=getattr(old, "line_buffering", False),
        write_through=is_unbuffered,
    )
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)
    return outlet
