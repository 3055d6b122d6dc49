"""How much of a process's memory a device may have pinned. Linux copies such pages inside `clone`, all at once."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from leakhunt.capture.linux import procfs

IO_URING = "anon_inode:[io_uring]"
# RDMA, VFIO, vDPA, and GPUs and other accelerators. Most of their drivers leave VmPin as it is.
PINNING_DEVICES = re.compile(
    r"anon_inode:\[(vfio|iommufd|infiniband)"
    r"|/dev/(infiniband/|hfi1|vfio/|iommu|vhost-vdpa|nvidia|gdrdrv|kfd|dri/|dxg|accel|neuron)"
)


def pinned_bytes(pid: int, status: dict[str, str]) -> int:
    """At worst. The kernel does not tell how much a device has pinned, so that is all of the heap."""
    if any(PINNING_DEVICES.match(name) or name == IO_URING for name in _files_that_may_pin(pid)):
        return procfs.size_in(status, "RssAnon")
    return procfs.size_in(status, "VmPin")


def _files_that_may_pin(pid: int) -> Iterator[str]:
    """The names of what it has open or mapped, but for rings that are seen to have no buffers, as libuv's have none."""
    empty_rings = set()
    with suppress(PermissionError):
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            with suppress(FileNotFoundError):  # it has been closed since
                name = os.readlink(link := f"/proc/{pid}/fd/{descriptor}")
                if name == IO_URING and procfs.status(pid, f"fdinfo/{descriptor}").get("UserBufs") == "0":
                    empty_rings.add(os.stat(link).st_ino)
                else:
                    yield name
    yield from (mapping.path for mapping in procfs.mappings(pid) if mapping.inode not in empty_rings)
