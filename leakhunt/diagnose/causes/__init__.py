"""Rules that recognise why a holder grows, and say what to change."""
