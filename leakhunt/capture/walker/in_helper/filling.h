/* Rebuilds the target's memory in the helper, as copy/helper.py orders. None of the target's code has run yet. */
#pragma once
#include "runtime/system.h"

/* Returns when leakhunt closes its end of the socket. */
void obey_orders(void);
