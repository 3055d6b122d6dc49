"""Reads a copy of a process, in a helper of leakhunt's that is filled from the stopped process or from a core file."""
