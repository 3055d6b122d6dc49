"""A snapshot in the formats of other tools. Each module has a `write(heap, path)`."""
