"""Runs code again and again, and measures what it keeps."""
