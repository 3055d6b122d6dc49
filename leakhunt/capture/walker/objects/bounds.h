/* The limits of caches that evict by hand, such as those of cachetools, SQLAlchemy and Jinja, and of queues. */
#pragma once
#include "dicts.h"

bool is_cache_class(address type);

/* If an attribute of this cache states a limit, sends it along with the length of each of its containers. */
void send_cache_bounds(address object, const struct plan *plan, struct dict_cursor attributes);
