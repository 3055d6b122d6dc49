#include "gil.h"

#include "runtime/layout.h"

/* struct _gil_runtime_state, from `last_holder` on. tools/layout_probe.c asserts that each release has it so. */
struct gil {
    volatile address holder;
    volatile int is_locked;
    volatile uint64_t switches;
    char released[48], mutex[MUTEX_SIZE], switched[48], switch_mutex[MUTEX_SIZE];
};

#define DROP_REQUEST_BIT 1ul
/* A holder that has dropped the GIL stands still until the next look. */
#define LOOK_EVERY (MILLISECOND / 10)
/* The kernel adds up a running thread's time at each tick, and ticks are at most 10 ms apart. */
#define ASLEEP_AFTER (12 * MILLISECOND)
/* Less than this is the time between reading one clock and the other. */
#define CLOCK_NOISE (MILLISECOND / 50)

/* NULL once Python has shut down. The main interpreter's GIL is static data, so it can still be read after that. */
static struct gil *find_gil(void) {
    address interpreter = main_interpreter();
    if (!interpreter) return NULL;
    if (target.runtime_gil_holder != ABSENT) return (struct gil *)(target._PyRuntime + target.runtime_gil_holder);
    return (struct gil *)(interpreter + target.interpreter_gil_holder);
}

bool exchange_gil_lock(bool is_locked) {
    return __atomic_exchange_n(&find_gil()->is_locked, is_locked, __ATOMIC_RELAXED);
}

static int64_t cpu_time_of_other_threads(void) {
    int64_t own = read_clock(CLOCK_THREAD_CPUTIME_ID);
    return read_clock(CLOCK_PROCESS_CPUTIME_ID) - own;
}

static bool is_passed_on(const struct gil *gil, uint64_t switches) {
    return !gil->is_locked || gil->switches != switches;
}

/* The mutex keeps the holder from dropping the GIL, and so from ending. Whoever takes the GIL clears the request. */
static void set_drop_request(struct gil *gil, uint64_t switches, bool is_wanted) {
    target.pthread_mutex_lock(gil->mutex);
    address interpreter = main_interpreter();
    if (interpreter && !is_passed_on(gil, switches) && (!is_wanted || target.Py_IsInitialized())) {
        if (target.interpreter_drop_request != ABSENT) {
            INT(interpreter, target.interpreter_drop_request) = is_wanted;
            /* `eval_breaker`, the field before, may stand for a signal too. So it is never cleared here. */
            if (is_wanted) INT(interpreter, target.interpreter_drop_request - sizeof(int)) = 1;
        } else {
            address *breaker = &WORD(gil->holder, target.thread_eval_breaker);
            if (is_wanted) __atomic_fetch_or(breaker, DROP_REQUEST_BIT, __ATOMIC_SEQ_CST);
            else __atomic_fetch_and(breaker, ~DROP_REQUEST_BIT, __ATOMIC_SEQ_CST);
        }
    }
    target.pthread_mutex_unlock(gil->mutex);
}

/* A thread that obeyed the request at the last moment is waiting for another to become the holder. */
static void wake_last_holder(struct gil *gil) {
    target.pthread_mutex_lock(gil->mutex);
    target.pthread_mutex_lock(gil->switch_mutex);
    if (!gil->is_locked) gil->holder = 0;
    target.pthread_cond_signal(gil->switched);
    target.pthread_mutex_unlock(gil->switch_mutex);
    target.pthread_mutex_unlock(gil->mutex);
}

/* The request stands only while the process runs. One that sleeps with the GIL may wake up to fork from C, and the
   child would obey the request and wait for ever for a thread that it does not have. */
bool wait_until_gil_is_passed_on(int64_t deadline) {
    struct gil *gil = find_gil();
    if (!gil) return false;
    uint64_t switches = gil->switches;
    int64_t spent = cpu_time_of_other_threads(), asleep_from = 0;
    bool is_asking = false, has_asked = false;
    for (;; nap(LOOK_EVERY)) {
        /* In this order, Python cannot have begun to shut down with the request still standing. */
        bool can_be_taken = is_passed_on(gil, switches);
        if (!target.Py_IsInitialized() || nanoseconds() > deadline) break;
        if (can_be_taken) return true;
        int64_t spent_before = spent;
        spent = cpu_time_of_other_threads();
        if (spent - spent_before > CLOCK_NOISE) asleep_from = nanoseconds() + ASLEEP_AFTER;
        bool is_running = nanoseconds() < asleep_from;
        if (is_running || is_asking) set_drop_request(gil, switches, is_running);
        is_asking = is_running;
        has_asked |= is_asking;
    }
    if (is_asking) set_drop_request(gil, switches, false);
    if (has_asked) wake_last_holder(gil);
    return false;
}
