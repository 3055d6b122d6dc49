"""Watches a process between snapshots, from outside and with no pause."""
