/* After the walk, the clone or the helper may stay and answer experiments.py's questions about the same instant.
 *
 * Each runs in a fork, with the real collector and allocator, so a crash or a hang loses only the answer.
 */
#pragma once
#include "system.h"

_Noreturn void serve_experiments(address thread);

/* The other threads are gone, but the GIL still has them as its waiters, and would hand itself over to them. */
void forget_other_threads(address thread);
