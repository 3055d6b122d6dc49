"""The output of verify."""

from dataclasses import asdict

from leakhunt.diagnose.comparison import Comparison
from leakhunt.report.terminal import print_json, say, show, table


def print_comparisons(comparisons: list[Comparison], skipped: list[str], as_json: bool) -> None:
    if as_json:
        return print_json({"checks": list(map(asdict, comparisons)), "not_checked": skipped})
    rows = [
        ("ok" if each.ok else "DIFFERS", each.name, _figure(each.model), _figure(each.real), each.note)
        for each in comparisons
    ]
    show(table(("", "CHECK", "MODEL", "REAL", ""), rows, numeric=(2, 3)))
    for reason in skipped:
        say(f"Not checked: {reason}")
    say()
    if all(each.ok for each in comparisons):
        say("The model agrees with this interpreter.", "bold green")
    else:
        say(
            "The model differs from this interpreter, so treat modelled figures with care, and please report it.",
            "bold red",
        )


def _figure(value: int | str) -> str:
    return f"{value:,}" if isinstance(value, int) else value
