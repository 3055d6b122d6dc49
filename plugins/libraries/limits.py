"""Lists that libraries keep short by hand. Each sweeps out its dead weak references only every so many additions."""

from leakhunt.diagnose.containers import ListLimit

LIMITS = [
    ListLimit("pandas._libs.internals.BlockValuesRefs", 501),  # sweeps at 500
    ListLimit("sqlite3.Connection", 250),  # sweeps its cursors every 200, and a few are alive
]
