"""The patterns of `--ignore`, and of a project's ignore rules."""

import re


def matches(pattern: str, *texts: str) -> bool:
    """Only * is special, since paths and test ids are full of brackets."""
    return any(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), text) for text in texts)
