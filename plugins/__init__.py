"""What leakhunt knows about libraries. Installed as `leakhunt_plugins`, and found by entry point."""
