"""Refuses a target so near a limit on tasks or address space that a capture would take what it needs itself."""

from leakhunt import units
from leakhunt.capture import procfs
from leakhunt.capture.cgroups import cgroups_of
from leakhunt.errors import LeakhuntError

# A thread, the clone and its fork for an experiment, and as many again left for the target.
TASKS = 6
# A new thread gets a stack, and glibc reserves twice 64 MB to align its arena. CPython aborts if malloc then fails.
SPACES = (("Max address space", "VmSize", 160 << 20, "--as"), ("Max data size", "VmData", 32 << 20, "--data"))


def check_limits(pid: int, status: dict[str, str]) -> None:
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
