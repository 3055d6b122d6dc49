/* After the walk, the clone may stay and answer questions about the same instant. experiments.py asks them.
 *
 * Each runs in a fork of the clone, with the real collector and allocator, so a crash or a hang loses only the answer.
 */
#pragma once
#include "system.h"

_Noreturn void serve_experiments(address thread);
