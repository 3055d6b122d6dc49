"""From a live process to a snapshot: all that knows ptrace, /proc or a C struct."""
