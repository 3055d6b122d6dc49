"""Opens a core file, which systemd-coredump will have compressed."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import psutil
import pyzstd

from leakhunt import units
from leakhunt.capture.copy.room import Room
from leakhunt.capture.cpython.elf import MAGIC
from leakhunt.errors import LeakhuntError

ELF_MAGIC = MAGIC[:4]  # the rest tells 64 bits from 32
BLOCK_SIZE = 256 << 10
ZEROES = bytes(BLOCK_SIZE)
# A core has zeroes for all that was never touched, such as most of each stack. Beyond this it is taken for a bomb.
SIZE_LIMIT_IN_MEMORIES = 8
DISK_RESERVE = 100_000_000


@contextmanager
def opened_core(path: Path, room: Room) -> Iterator[BinaryIO]:
    """A compressed one is unpacked into a file that has no name, and that only its owner may read."""
    with path.open("rb") as file:
        if file.read(len(ELF_MAGIC)) == ELF_MAGIC:
            yield file
            return
        file.seek(0)
        with tempfile.TemporaryFile() as unpacked:
            _unpack(file, unpacked, room)
            yield unpacked


def _unpack(packed: BinaryIO, unpacked: BinaryIO, room: Room) -> None:
    """Damage ends it, as if the core had been cut short there."""
    size_limit = SIZE_LIMIT_IN_MEMORIES * psutil.virtual_memory().total
    space, written = shutil.disk_usage(tempfile.gettempdir()).free - DISK_RESERVE, 0
    with suppress(pyzstd.ZstdError, EOFError), pyzstd.ZstdFile(packed) as reader:
        while block := reader.read(BLOCK_SIZE):
            if not unpacked.tell() and not block.startswith(MAGIC):
                raise ValueError("it is something else that has been compressed")
            if unpacked.tell() > size_limit:
                raise ValueError(f"it unpacks to over {units.size(size_limit)}")
            if block == ZEROES:
                unpacked.seek(BLOCK_SIZE, 1)
                continue
            written += unpacked.write(block)
            room.watch(written)
            if written > space:
                raise LeakhuntError(
                    f"There is no room in {tempfile.gettempdir()} to unpack the core.", "Set TMPDIR to a larger disk."
                )
    unpacked.truncate()
