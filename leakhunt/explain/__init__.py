"""What one snapshot shows: the work behind `why`, `gc`, `memory` and the pictures."""
