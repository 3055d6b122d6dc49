"""A hunt's default timing. It imports nothing, since `--help` shows it and must answer at once."""

# In seconds. A plain leak then shows in 12 s, and a snapshot of a typical service is over well before the next.
DEFAULT_EVERY = 3
# `--for` is this many times `--every`, unless it is given.
DEFAULT_LENGTH = 30
