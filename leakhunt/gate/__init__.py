"""Checks code in this process by running it again and again: what `check`, the pytest plugin and the API share."""
