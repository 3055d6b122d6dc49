"""Replays a recording under other settings of the collector."""
