"""The errors that a user is meant to read."""


class LeakhuntError(Exception):
    """leakhunt could not do the job. Says what went wrong, and what to do about it."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(f"{problem} {remedy}")
        self.problem = problem
        self.remedy = remedy


class ProcessGone(LeakhuntError):
    def __init__(self, pid: int) -> None:
        super().__init__(f"Process {pid} is not running.", "`leakhunt ps` lists the Python processes that are.")


class NotPython(LeakhuntError):
    """The process has no running CPython in it."""


class NotStarted(NotPython):
    """It may have one in a moment, or had one a moment ago."""


class NotPermitted(LeakhuntError):
    """leakhunt may not trace the process, and it does not listen."""
