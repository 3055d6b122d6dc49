/* How the clone ends. */
#pragma once
#include "system.h"

enum { SIGALRM = 14 }; /* asks it to */

extern bool memory_is_tight;

_Noreturn void end_clone(int status);
