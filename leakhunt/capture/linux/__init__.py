"""What Linux tells of a process: /proc, cgroups, ptrace and its files. Nothing here knows CPython."""
