/* Halts the target's other threads for the clone. With a GIL, holding it is enough. This runs in the target. */
#pragma once
#include "runtime/system.h"

/* Returns whether the GIL was passed on, or all threads were seen to reach safe points, before the deadline. */
bool wait_until_world_can_stop(int64_t deadline);

void stop_world(void);
void start_world(void);
