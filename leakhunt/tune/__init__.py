"""`leakhunt tune`: what other settings would do to a program."""
