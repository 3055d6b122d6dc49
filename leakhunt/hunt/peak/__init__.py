"""Follows RSS, and keeps a snapshot of its highest point."""
