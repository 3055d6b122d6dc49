/* The helper's life: rebuild the target's memory, shut itself in, take a thread's place, and run the walker. */
#include <linux/prctl.h>

#include "confinement.h"
#include "filling.h"
#include "in_target/gil.h"
#include "runtime/ending.h"
#include "runtime/experiments.h"
#include "runtime/output.h"
#include "runtime/sandbox.h"

enum { STANDARD_OUTPUT = 1, SPARE_THREAD_STORAGE = 1 << 20 };

/* The other threads are gone, so the GIL is there for the taking. If this thread holds it, Python finds it so. */
static void attach_thread(address thread) {
    forget_other_threads(thread);
    int was_locked = exchange_gil_lock(false);
    target.PyGILState_Ensure();
    if (was_locked) exchange_gil_lock(true);
}

/* The target's functions expect to run on one of its threads, with that thread's variables and its Python state. */
static void take_place_of_thread(void) {
    if (job.has_gaps && !is_readable(job.thread_pointer, sizeof(address))) return;
    guarded(attach_thread, job.thread_state);
}

/* Code that checks its stack for overruns reads a thread-local word, so a core that has lost them all gets zeroes. */
static address usable_thread_pointer(void) {
    if (is_readable(job.thread_pointer, sizeof(address))) return job.thread_pointer;
    return (address)allocate(SPARE_THREAD_STORAGE) + SPARE_THREAD_STORAGE / 2;
}

/* loader.c calls this, on a stack within the home that it has made for the stub. */
void run_helper(const struct home *given) {
    struct home home = *given;
    system_call(munmap, 0, home.start);
    system_call(munmap, home.end, END_OF_MEMORY - home.end);
    system_call(prctl, PR_SET_NAME, "leakhunt=copy");
    /* A core dump would hold every secret of the target. */
    system_call(prctl, PR_SET_DUMPABLE, 0);
    end_with_leakhunt();
    if (system_call(dup3, STANDARD_OUTPUT, DATA_WRITER, 0) < 0) end_clone(1);
    take_over_signals();
    obey_orders();

    open_output();
    receive_job();
    set_thread_pointer(usable_thread_pointer());
    if (!shut_in()) give_up(OUTCOME_NO_SANDBOX);
    set_alarm(PATIENCE_SECONDS);
    if (job.requires_running && !target.Py_IsInitialized()) give_up(OUTCOME_NOT_RUNNING);
    take_place_of_thread();
    do_job(0);
    if (job.stays_for_experiments) {
        /* From 3.14, Python tells deep recursion by where on its thread's stack it is. */
        if (job.thread_stack) call_on_stack(serve_experiments, job.thread_state, job.thread_stack);
        serve_experiments(job.thread_state);
    }
    end_clone(0);
}
