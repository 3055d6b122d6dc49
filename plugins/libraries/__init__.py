"""What leakhunt knows about particular libraries. docs/plugins.md has the entry points."""
