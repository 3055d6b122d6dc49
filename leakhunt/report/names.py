"""Names from the target, made fit for a picture or a file."""

from leakhunt.report.terminal import plain


def printable(name: str, longest: int | None = None) -> str:
    """Control characters are spelled out as in the terminal. A name that is too long loses its middle."""
    text = name if name.isprintable() else plain(name).plain
    if longest is None or len(text) <= longest:
        return text
    return f"{text[: longest // 2 - 1]}…{text[-(longest // 2) :]}"
