"""Finds the interpreter in a process, and knows how each release lays out its structs. It only reads."""
