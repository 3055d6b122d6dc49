"""pymalloc and the collectors, as plain Python with no I/O."""
