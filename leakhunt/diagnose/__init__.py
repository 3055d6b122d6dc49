"""Snapshots in, findings out. Nothing here touches a process."""
