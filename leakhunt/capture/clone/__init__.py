"""Has a process clone itself, and keeps it from harm meanwhile."""
