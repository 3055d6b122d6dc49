"""How CPython frees objects. Read `objects`, `heap`, `collection`, `schedule`, `free_lists` and `rules`, in that order.

`programs` and `machine` compare the model with a real interpreter, and `replay` applies it to a recorded run.
"""
