/* The only code that runs in the target itself: start a thread, take the GIL, clone, and reap the clone. */
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/wait.h>

#include "sandbox.h"

#define NAME(result, name, parameters) #name " "
const char import_names[] = IMPORTS(NAME);
_Static_assert(sizeof(struct imports) <= 256, "stub.ld reserves 256 bytes for the imports");

#define CLOCK_MONOTONIC 1
#define EINTR 4

static int64_t nanoseconds(void) {
    struct { int64_t seconds, nanoseconds; } now = {0, 0};
    system_call(clock_gettime, CLOCK_MONOTONIC, &now);
    return now.seconds * 1000000000 + now.nanoseconds;
}

/* With no exit signal, the program's own wait() and SIGCHLD handler never see the clone.
   Where memory is tight, the target must not go on copying pages before the OOM killer knows to pick the clone. */
static long clone_and_stand_aside(bool is_tight) {
    enum { FUTEX_WAIT, FUTEX_WAKE };
    int flags = MAP_SHARED | MAP_ANONYMOUS;
    long is_done = is_tight ? raw_system_call(__NR_mmap, 0, PAGE_SIZE, PROT_READ | PROT_WRITE, flags, -1, 0) : 0;
    if (is_done < 0) return is_done;
    long clone = system_call(clone, 0);
    if (clone == 0) stand_aside();
    if (!is_tight) return clone;

    int64_t one_second[2] = {1, 0};
    if (clone == 0) INT(is_done, 0) = 1;
    if (clone >= 0) system_call(futex, is_done, clone ? FUTEX_WAIT : FUTEX_WAKE, !clone, one_second);
    system_call(munmap, is_done, PAGE_SIZE);
    return clone;
}

/* `request` is six letters that tell this capture from any other, 15 bits for how many tenths of a second it may
   wait, and one for whether memory is tight. */
static void *clone_under_gil(void *request) {
    char name[16] = "leakhunt-";
    memcpy(name + 9, &request, 6);
    system_call(prctl, PR_SET_NAME, name);
    int64_t deadline = nanoseconds() + (int64_t)((uint64_t)request >> 48 & 0x7fff) * 100000000;
    if (!target.Py_IsInitialized()) return NULL;

    int state = target.PyGILState_Ensure();
    int64_t start = nanoseconds();
    volatile int64_t pause = 0;
    long clone = start < deadline ? clone_and_stand_aside((uint64_t)request >> 63) : -1;
    if (clone == 0) run_clone(name, (address)&pause);
    pause = nanoseconds() - start;
    target.PyGILState_Release(state);

    while (clone > 0 && system_call(wait4, clone, NULL, __WCLONE) == -EINTR) {}
    return NULL;
}

/* Runs on a thread borrowed from the target, which must find its errno as it left it. */
void launch(int *error, void *request) {
    int *errno_location = target.__errno_location(), saved = *errno_location;
    unsigned long thread;
    *error = target.pthread_create(&thread, NULL, clone_under_gil, request);
    if (*error == 0) target.pthread_detach(thread);
    *errno_location = saved;
}
