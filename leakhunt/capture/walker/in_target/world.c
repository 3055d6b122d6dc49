#include "world.h"

#include "gil.h"

/* A roll call that takes longer than this has met a long C call. */
#define PROMPT_ANSWER (250 * MILLISECOND)
/* One can be answered promptly by chance, as one long call ends and the next begins. */
#define PROMPT_CALLS_NEEDED 2
#define MUTEX_LOCKED 1
/* Calls go on after the deadline, so that leakhunt can see which thread does not answer. */
#define TIME_TO_NAME_THE_THREAD (2 * SECOND)

static bool is_free_threaded(void) { return target._PyEval_StopTheWorld; }
static address thread_list_lock(void) { return (address)target._PyRuntime + target.runtime_threads_lock; }

/* PyMutex_Lock would give up the GIL to wait, where an extension has turned that on. A stopped thread could then keep
 * it. */
static void lock_thread_list(void) {
    while (__atomic_fetch_or(&BYTE(thread_list_lock(), 0), MUTEX_LOCKED, __ATOMIC_ACQUIRE) & MUTEX_LOCKED)
        nap(MILLISECOND);
}

/* While no stop is under way, a thread that is asked to stop clears the request at a safe point and goes on. */
static bool ask(address thread) {
    __atomic_fetch_or(&WORD(thread, target.thread_eval_breaker), target.breaker_please_stop, __ATOMIC_SEQ_CST);
    return true;
}

static bool has_not_answered(address thread) {
    return __atomic_load_n(&WORD(thread, target.thread_eval_breaker), __ATOMIC_SEQ_CST) & target.breaker_please_stop;
}

static int count_running_threads(bool (*counts)(address thread)) {
    int count = 0;
    lock_thread_list();
    address interpreter = main_interpreter(), first = interpreter ? WORD(interpreter, target.interpreter_threads) : 0;
    for (address thread = first; thread; thread = WORD(thread, target.thread_next))
        if (__atomic_load_n(&INT(thread, target.thread_state), __ATOMIC_SEQ_CST) == target.state_attached)
            count += counts(thread);
    target.PyMutex_Unlock(thread_list_lock());
    return count;
}

static bool roll_call_is_prompt(void) {
    int64_t end = nanoseconds() + PROMPT_ANSWER;
    for (int silent = count_running_threads(ask); silent; silent = count_running_threads(has_not_answered)) {
        if (nanoseconds() > end) return false;
        nap(MILLISECOND);
    }
    return true;
}

/* A stop cannot be called off, and every thread that has obeyed it waits for the slowest. Hence the rehearsal. */
bool wait_until_world_can_stop(int64_t deadline) {
    if (!is_free_threaded()) return wait_until_gil_is_passed_on(deadline);
    for (int prompt_calls = 0; nanoseconds() < deadline + TIME_TO_NAME_THE_THREAD;) {
        prompt_calls = roll_call_is_prompt() ? prompt_calls + 1 : 0;
        if (prompt_calls == PROMPT_CALLS_NEEDED) return nanoseconds() < deadline;
    }
    return false;
}

void stop_world(void) {
    if (!is_free_threaded()) return;
    target._PyEval_StopTheWorld(main_interpreter());
    /* Threads join the list even while the world is stopped. */
    lock_thread_list();
}

void start_world(void) {
    if (!is_free_threaded()) return;
    target.PyMutex_Unlock(thread_list_lock());
    target._PyEval_StartTheWorld(main_interpreter());
}
