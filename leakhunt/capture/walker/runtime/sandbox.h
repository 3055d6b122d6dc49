/* The clone's life: shut itself in, wait for its job, walk the heap, exit. */
#pragma once
#include "system.h"

#define STANDARD_ERROR 2

/* How long the clone may wait to be found, and then go without reading or writing, before its alarm ends it. */
#define GREETING_PATIENCE_SECONDS 3
#define PATIENCE_SECONDS 30

/* The clone's first step is one of these two. The second is for kernels before 5.9. Each returns whether it worked. */
bool leave_descriptor_table(void);
bool close_each_descriptor(void);

/* Its next step. leakhunt does this too, but may find the clone only after the cgroup is full of copies. */
void volunteer_for_oom_killer(void);

_Noreturn void run_clone(char *name, address pause, bool is_tight);

/* Reads from leakhunt, and ends the clone if it has hung up. */
void receive(void *buffer, size_t count);

/* Runs `work`, and returns false if it crashed or waited for a lock. */
bool guarded(void (*work)(address), address argument);
