"""Ends the clone before the target has copied more pages than there is room for.

Each copy is a page fault. The stub's thread counts them, and ends the clone at a limit that leakhunt keeps moving to
match the room. So a leakhunt that is late, stopped or killed loses its snapshot, and the target loses nothing.
"""

import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from leakhunt.capture import procfs
from leakhunt.capture.clone import SIGNS_OF_AN_EARLY_END, NotCloned
from leakhunt.capture.headroom import Headroom
from leakhunt.capture.interpreter import Interpreter

RENEW_EVERY_SECONDS = 0.005


@contextmanager
def fuse(interpreter: Interpreter, headroom: Headroom) -> Iterator[Callable[[int], None] | None]:
    """Yields None if there is room for any number of copies, or else a function that takes the limit's address."""
    done, threads = threading.Event(), []

    def renew(address: int) -> None:
        # In this order, a copy that is made between the two readings counts twice, rather than not at all.
        limit = procfs.page_faults(interpreter.pid) + headroom.spare() // procfs.PAGE_SIZE
        interpreter.memory.write(address, struct.pack("<q", limit))

    def keep_renewing(address: int) -> None:
        with suppress(OSError):  # the target has ended
            while not done.wait(RENEW_EVERY_SECONDS):
                renew(address)

    def arm(address: int) -> None:
        renew(address)
        threads.append(threading.Thread(target=keep_renewing, args=[address]))
        threads[-1].start()

    try:
        yield arm if headroom.is_tight else None
    except (NotCloned, OSError, *SIGNS_OF_AN_EARLY_END) as error:
        if threads:
            raise headroom.cut_short() from error
        raise
    finally:
        done.set()
        for thread in threads:
            thread.join()
