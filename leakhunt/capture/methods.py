"""The ways to read a running process. The command line needs these before it knows that it will read one."""

from typing import Literal

Method = Literal["auto", "copy", "clone"]
# Many health checks and most clients wait longer than this.
MAX_PAUSE_SECONDS = 2.0
# A copy has no effect on the process but its pause. So it is preferred up to this, though a clone's pause is shorter.
SHORT_PAUSE_SECONDS = 0.1
