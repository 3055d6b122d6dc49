"""The C that walks a heap, and the Python that gives it its job and reads what it sends.

Only in_target/ runs in the target itself, with runtime/system.c. All other C runs in a clone or a helper.
protocol.py declares all that the two sides say to each other.
"""
