"""Follows a process from snapshot to snapshot, and finds what grows."""
