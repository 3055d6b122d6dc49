"""How near to a leak the evidence puts something that was measured again and again."""

from enum import IntEnum


class Standing(IntEnum):
    """A later one is nearer to a leak."""

    FLAT = 0
    LEVELLING = 1  # it grew, and has stopped or nearly so
    RISING = 2  # worth watching
    DOUBTFUL = 3  # neither a leak nor cleared
    GROWING = 4  # a leak, if it is still so when the time is up
    PLAIN = 5  # so even and so sure that more time would add nothing
