"""A module for each kind of finding."""
