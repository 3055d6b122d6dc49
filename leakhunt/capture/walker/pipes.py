"""leakhunt's ends of the pipes to a walker, which runs in a clone or in a helper."""

import fcntl
import struct
from contextlib import suppress
from dataclasses import dataclass
from io import FileIO
from typing import BinaryIO

# By default, this is the largest pipe that Linux lets an ordinary user ask for.
PIPE_SIZE = 1 << 20
# What reading from a walker raises if it is gone, or sends nonsense.
SIGNS_OF_AN_EARLY_END = (EOFError, ValueError, IndexError, struct.error)


@dataclass(frozen=True)
class Pipes:
    requests: BinaryIO
    data: FileIO

    def __post_init__(self) -> None:
        with suppress(PermissionError):
            fcntl.fcntl(self.data, fcntl.F_SETPIPE_SZ, PIPE_SIZE)

    def send(self, request: bytes) -> None:
        self.requests.write(request)
        self.requests.flush()

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self.requests.close()
        self.data.close()
