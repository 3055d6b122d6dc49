"""Runs work that holds threads of a target, such that they go on whatever happens to leakhunt.

The kernel lets go of a tracer's threads when it dies, but not when it is suspended. So Ctrl-Z is put off until the work
is done. SIGSTOP cannot be, and is undone instead: timers, which run for a stopped process too, send it SIGCONT.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from leakhunt.capture.linux.timers import delete_timer, new_timer, set_timer

# Each timer fires once, since a stop can cancel one that repeats. A suspension adds at most half to the time so far.
FIRST_WAKE_SECONDS, NEXT_WAKE_FACTOR = 0.02, 1.5
# The timers go on for this much longer than the work should take, which allows for a very busy machine.
SLACK_SECONDS = 30

Result = TypeVar("Result")


def as_tracer(work: Callable[[], Result], seconds: float) -> Result:
    """`work` gets a thread of its own. The kernel lets go when that ends, and Ctrl-C never lands in it."""
    with _putting_off_ctrl_z(), ExitStack() as timers:
        delay = FIRST_WAKE_SECONDS
        while delay < (seconds + SLACK_SECONDS) * NEXT_WAKE_FACTOR:
            timers.callback(delete_timer, _wake_after(delay))
            delay *= NEXT_WAKE_FACTOR
        with ThreadPoolExecutor(1) as tracer:
            return tracer.submit(work).result()


@contextmanager
def _putting_off_ctrl_z() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTSTP) != signal.SIG_DFL:
        yield
        return
    pressed = []
    signal.signal(signal.SIGTSTP, lambda number, _: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        if pressed:
            signal.raise_signal(signal.SIGTSTP)


def _wake_after(seconds: float) -> int:
    timer = new_timer(signal.SIGCONT)
    set_timer(timer, int(seconds * 1e9))
    return timer
