"""Has the kernel kill the watcher if it stops answering, for then the kernel lets go of the target's threads."""

import signal

from leakhunt.capture.linux.timers import new_timer, set_timer

# In nanoseconds. This is the longest that a thread can be held by a watcher that is stopped, frozen or starved.
PATIENCE = 250_000_000


class DeadMansSwitch:
    def __init__(self) -> None:
        # Only SIGKILL reaches a stopped process, and only this kind of timer can send it.
        self._timer = new_timer(signal.SIGKILL)

    def press(self) -> None:
        set_timer(self._timer, PATIENCE)

    def release(self) -> None:
        set_timer(self._timer, 0)
