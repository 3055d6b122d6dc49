"""Refuses a target so near a limit on tasks, address space or committed memory that a capture would starve it."""

from leakhunt import units
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.cgroups import cgroups_of
from leakhunt.capture.linux.memory_limits import commit_shortage
from leakhunt.errors import LeakhuntError

# A thread, the clone and its fork for an experiment, and as many again left for the target.
TASKS = 6
# A new thread gets a stack, and glibc reserves twice 64 MB to align its arena. CPython aborts if malloc then fails.
SPACES = (("Max address space", "VmSize", 160 << 20, "--as"), ("Max data size", "VmData", 32 << 20, "--data"))


def require_room_under_limits(pid: int, status: dict[str, str]) -> None:
    for cgroup in cgroups_of(pid, "pids"):
        limit, used = cgroup.least("pids.max"), cgroup.least("pids.current", default=0)
        if limit - used < TASKS:
            raise LeakhuntError(
                f"The cgroup of process {pid} uses {used} of its {limit} tasks, and a snapshot needs {TASKS} spare.",
                "Raise its pids.max (`docker update --pids-limit`, or systemd's TasksMax=).",
            )
    limits = {line[:25].strip(): line[25:].split()[0] for line in procfs.read(pid, "limits").splitlines()}
    for name, field, needed, option in SPACES:
        if limits[name].isdigit() and int(limits[name]) - procfs.size_in(status, field) < needed:
            raise LeakhuntError(
                f"Process {pid} is within {units.size(needed)} of its limit on {name.removeprefix('Max ')}.",
                f"Raise it with `prlimit --pid {pid} {option}=unlimited`.",
            )
    if (shortage := commit_shortage(status, clones=1)) > 0:
        raise LeakhuntError(
            f"With vm.overcommit_memory=2, a clone of process {pid} would leave it nothing to allocate:"
            f" CommitLimit is {units.size(shortage)} too low.",
            "Raise vm.overcommit_ratio or vm.overcommit_kbytes, or add swap.",
        )
