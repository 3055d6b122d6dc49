"""The names of a snapshot's roots, and of the types of its pseudo-objects. Saved snapshots and baselines hold them.

The walker gets them from here: after a change, run tools/generate_headers.py.
"""

# Edges from the root. Those that lead to a pseudo-object are also its type's name.
THREAD = "thread"
GREENLET = "greenlet"
GC_GARBAGE = "gc.garbage"
GC_CALLBACKS = "gc.callbacks"
ATEXIT_CALLBACKS = "atexit callbacks"
INTERNED_STRINGS = "interned strings"
INTERPRETER = "interpreter"
STATIC_DATA = "static data"
NATIVE_STACKS = "native stacks"
TRACEMALLOC = "tracemalloc's tables"

# Edges from a thread or a greenlet.
THREAD_LOCALS = "thread-local state"
CONTEXT = "context"
MERGE_QUEUE = "dropped by other threads"
GREENLET_OBJECT = "greenlet object"

# The other types of pseudo-objects.
ROOT_TYPE = "root"
RUNNING_FRAME = "running frame"
SUSPENDED_GREENLET = "suspended greenlet"
ATEXIT_TABLE = "atexit table"
