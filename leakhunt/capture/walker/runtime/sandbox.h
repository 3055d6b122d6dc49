/* The clone's life: shut itself in, wait for its job, walk the heap, exit. The helper takes some of the same steps. */
#pragma once
#include "system.h"

#define STANDARD_ERROR 2

enum { SIGILL = 4, SIGTRAP = 5, SIGBUS = 7, SIGFPE = 8, SIGKILL = 9, SIGSEGV = 11, SIGSYS = 31 };
enum { SA_NODEFER = 0x40000000 };

/* How long the clone may wait to be found, and then go without reading or writing, before its alarm ends it. */
#define GREETING_PATIENCE_SECONDS 3
#define PATIENCE_SECONDS 30

/* The clone's first step is one of these two. The second is for kernels before 5.9. Each returns whether it worked. */
bool leave_descriptor_table(void);
bool close_each_descriptor(void);

/* Its next step. leakhunt does this too, but may find the clone only after the cgroup is full of copies. */
void volunteer_for_oom_killer(void);

_Noreturn void run_clone(char *name, address pause, bool is_tight);

/* None of the target's handlers may run here, and nothing but the alarm may end the process. */
void take_over_signals(void);
void handle(int signal, void (*handler)(int), unsigned long flags);
void on_fault(int signal);

void receive_job(void);
/* Walks the heap and sends the outcome. `own_thread` is a thread state to leave out, or 0. */
void do_job(address own_thread);

/* Reads from leakhunt, and ends the clone if it has hung up. */
void receive(void *buffer, size_t count);

/* Runs `work`, and returns false if it crashed or waited for a lock. */
bool guarded(void (*work)(address), address argument);

/* Runs `work`. Where no better instant can be had, a crash in it loses only its own part of the snapshot. */
void despite_damage(void (*work)(address), address argument);
