"""Progress, on stderr: a spinner on a terminal, and in a log a plain line for each thing done."""

from rich.live import Live
from rich.spinner import Spinner

from leakhunt.report.terminal import console, plain


class Progress:
    def __init__(self, animated: bool = True) -> None:
        """Leave `animated` off while another program writes to the same terminal."""
        self._console = console(stderr=True)
        self._spinner = Spinner("dots")
        self._live = None
        if animated and self._console.is_terminal:
            self._live = Live(self._spinner, console=self._console, transient=True, redirect_stdout=False)

    def __enter__(self) -> "Progress":
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def doing(self, what: str) -> None:
        self._spinner.update(text=plain(what))

    def done(self, what: str) -> None:
        self._console.print(plain(what, "dim"), soft_wrap=True)
