/* The only code that runs in the target itself: start a thread, take the GIL, clone, and reap the clone. */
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

/* `request` is six letters that tell this capture from any other, then how many tenths of a second it may wait. */
static void *clone_under_gil(void *request) {
    char name[16] = "leakhunt-";
    memcpy(name + 9, &request, 6);
    system_call(prctl, PR_SET_NAME, name);
    int64_t deadline = nanoseconds() + (int64_t)((uint64_t)request >> 48) * 100000000;
    if (!target.Py_IsInitialized()) return NULL;

    int state = target.PyGILState_Ensure();
    int64_t start = nanoseconds();
    volatile int64_t pause = 0;
    /* With no exit signal, the program's own wait() and SIGCHLD handler never see the clone. */
    long clone = start < deadline ? system_call(clone, 0) : -1;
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
