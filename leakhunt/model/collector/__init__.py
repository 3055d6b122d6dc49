"""How CPython frees objects. Read `rules`, `objects`, `heap`, `collection` and `schedule`, in that order."""
