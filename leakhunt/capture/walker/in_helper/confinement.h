/* Takes every right from the helper before it runs the target's code, which in a core file may be anyone's. */
#pragma once
#include "runtime/system.h"

void end_with_leakhunt(void);

/* Returns whether all of it worked. */
bool shut_in(void);
