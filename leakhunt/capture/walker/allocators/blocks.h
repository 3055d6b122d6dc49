/* What the allocators hold that the walk did not meet: lost objects, and native blocks.
 *
 * Native blocks join the graph as pseudo-objects. Any aligned word that points into the heap is sent as a possible
 * edge, and leakhunt works out which block, if any, it is inside.
 */
#pragma once
#include "runtime/system.h"

/* Identities of the pseudo-objects that hold native roots. */
enum { STATIC_DATA = 48, NATIVE_STACKS = 64 };

void walk_allocators(void);
