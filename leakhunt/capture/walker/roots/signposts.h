/* Speeds up the second pass along one of the collector's lists.
 *
 * Nearly every link is a cache miss, and each must come before the next can be asked for. So the first pass leaves
 * signposts. In the second, scouts set out from several of those at once to fetch the links, and their waits overlap.
 * Nothing but the time depends on this.
 */
#pragma once
#include "runtime/memory.h"

/* The first pass goes in from both ends. */
struct signposts { struct vector from_front, from_back; };

/* For the first pass to call at each step, with the link that it has reached from each end. */
void leave_signposts(struct signposts *posts, size_t steps, address front, address back);

/* For the second pass to call as it goes, with how many links it has passed. The list must be whole. */
void scout_ahead(const struct signposts *posts, size_t passed);
