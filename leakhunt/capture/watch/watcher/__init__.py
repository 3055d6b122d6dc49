"""The watcher: a process of leakhunt's that sets watchpoints in a target, and reads a stack at each hit.

A thread stands still, often with the GIL, from its hit until the watcher answers. So the watcher is no thread of
leakhunt's: it has a session of its own, where Ctrl-Z does not reach, and does no analysis that could keep it waiting.
"""
