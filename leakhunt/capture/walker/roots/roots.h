/* Where the walk starts: modules, threads, the interpreter's own state and the collector's lists. */
#pragma once
#include "runtime/system.h"

void walk_heap(address own_thread);
