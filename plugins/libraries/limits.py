"""Containers that libraries keep short by hand."""

from leakhunt.diagnose.containers import AttributeLimit, ListLimit

# Each kind of cache has its own record of what to evict next, with an entry for each of the cache's.
CACHETOOLS_CONTAINERS = (
    *("_Cache__data", "_Cache__size", "_FIFOCache__order", "_LRUCache__order", "_MRUCache__order"),
    *("_LFUCache__counter", "_LFUCache__links", "_RRCache__index", "_RRCache__keys"),
    *("_TTLCache__links", "_TLRUCache__items", "_TLRUCache__order"),
)

LIMITS = [
    # These two sweep out their dead weak references only every so many additions.
    ListLimit("pandas._libs.internals.BlockValuesRefs", 501),  # sweeps at 500
    ListLimit("sqlite3.Connection", 250),  # sweeps its cursors every 200, and a few are alive
    AttributeLimit("cachetools.Cache", CACHETOOLS_CONTAINERS, "_Cache__maxsize", weight="_Cache__currsize"),
    AttributeLimit("sqlalchemy.util._collections.LRUCache", ("_data",), "capacity"),
    AttributeLimit("jinja2.utils.LRUCache", ("_mapping", "_queue"), "capacity"),
    AttributeLimit("django.core.cache.backends.locmem.LocMemCache", ("_cache", "_expire_info"), "_max_entries"),
]
