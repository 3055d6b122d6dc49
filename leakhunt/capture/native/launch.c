/* With world.c, the only code that runs in the target itself: start a thread, halt the others, clone, and reap the
 * clone. */
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/wait.h>

#include "sandbox.h"
#include "world.h"

#define NAME(result, name, parameters) #name " "
#define FIELD_NAME(name) #name " "
const char import_names[] = IMPORTS(NAME) ";" FREE_THREADED_IMPORTS(NAME) ";" IMPORTED_FIELDS(FIELD_NAME);
_Static_assert(sizeof(struct imports) <= 512, "stub.ld reserves 512 bytes for the imports");

#define EINTR 4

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
static void *clone_and_reap(void *request) {
    char name[16] = "leakhunt-";
    memcpy(name + 9, &request, 6);
    system_call(prctl, PR_SET_NAME, name);
    int64_t deadline = nanoseconds() + (int64_t)((uint64_t)request >> 48 & 0x7fff) * (SECOND / 10);
    if (!wait_until_world_can_stop(deadline) || !target.Py_IsInitialized()) return NULL;

    int state = target.PyGILState_Ensure();
    int64_t start = nanoseconds();
    volatile int64_t pause = 0;
    stop_world();
    long clone = nanoseconds() < deadline ? clone_and_stand_aside((uint64_t)request >> 63) : -1;
    if (clone == 0) run_clone(name, (address)&pause);
    pause = nanoseconds() - start;
    start_world();
    target.PyGILState_Release(state);

    while (clone > 0 && system_call(wait4, clone, NULL, __WCLONE) == -EINTR) {}
    return NULL;
}

/* Runs on a thread borrowed from the target, which must find its errno as it left it. */
void launch(int *error, void *request) {
    int *errno_location = target.__errno_location(), saved = *errno_location;
    unsigned long thread;
    *error = target.pthread_create(&thread, NULL, clone_and_reap, request);
    if (*error == 0) target.pthread_detach(thread);
    *errno_location = saved;
}
