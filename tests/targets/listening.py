"""Importing this makes a process listen."""

import leakhunt

leakhunt.listen()
