"""Progress, on stderr: a live view on a terminal, and in a log a plain line for each thing done."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from leakhunt import units
from leakhunt.report.terminal import console, plain

if TYPE_CHECKING:
    from leakhunt.diagnose.growth.history import Census

BARS = "▁▂▃▄▅▆▇█"
PANELS_SHOWN = 6


class Progress:
    def __init__(self, animated: bool = True) -> None:
        """Leave `animated` off while another program writes to the same terminal."""
        self._console = console(stderr=True)
        self._spinner = Spinner("dots")
        self._panels: dict[int, list[Text]] = {}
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

    def round_done(self, title: str, censuses: Sequence["Census"], growers: list[tuple[str, float]] | None) -> None:
        process = censuses[-1].process
        figures = f"{censuses[-1].objects:,} objects, RSS {units.size(process.rss)}, paused {process.pause_ms:.0f} ms"
        growing = [f"+{units.rate(rate)} {path}" for path, rate in growers or ()]
        if not self._live:
            return self.done(
                f"{title}, process {process.pid}: {figures}" + "".join(f"; {line}" for line in growing[:1])
            )
        trend = _sparkline([census.process.rss for census in censuses])
        self._panels.pop(process.pid, None)
        self._panels[process.pid] = [
            plain(f"{process.name} {process.pid}  {trend}  {figures}"),
            *(plain(f"  {line}", "yellow") for line in growing),
        ]
        self._panels = dict(list(self._panels.items())[-PANELS_SHOWN:])
        self._live.update(Group(*(line for _, panel in sorted(self._panels.items()) for line in panel), self._spinner))


def _sparkline(sizes: list[int]) -> str:
    # A wobble of under 1% is drawn flat, not as a mountain range.
    low, span = min(sizes), max(max(sizes) - min(sizes), max(sizes) // 100, 1)
    return "".join(BARS[(size - low) * (len(BARS) - 1) // span] for size in sizes)
