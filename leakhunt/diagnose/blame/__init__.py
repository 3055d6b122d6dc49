"""Which line makes a holder grow."""
