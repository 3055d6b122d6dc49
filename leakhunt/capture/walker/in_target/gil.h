/* Waits for the GIL in a way that can be called off, which CPython's own wait cannot. This runs in the target. */
#pragma once
#include "runtime/system.h"

/* Returns whether the GIL was free, or changed hands, before the deadline. The caller must then take it, because a
   thread that was asked to drop it waits until another has it. After false, no request is left. */
bool wait_until_gil_is_passed_on(int64_t deadline);

/* Only for a copy, which has no other threads. Returns whether the GIL was locked. */
bool exchange_gil_lock(bool is_locked);
