/* With world.c and gil.c, the only code that runs in the target itself: start a thread, halt the others, clone, and
 * reap the clone. */
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/resource.h>
#include <linux/wait.h>

#include "runtime/ending.h"
#include "runtime/sandbox.h"
#include "world.h"

#define NAME(result, name, parameters) #name " "
#define FIELD_NAME(name) #name " "
const char import_names[] = IMPORTS(NAME) ";" FREE_THREADED_IMPORTS(NAME) ";" IMPORTED_FIELDS(FIELD_NAME);
_Static_assert(sizeof(struct imports) <= 512, "stub.ld reserves 512 bytes for the imports");

#define EINTR 4
#define CLONE_FILES 0x400

volatile int64_t fault_limit; /* fault_limit.py keeps writing this */

static int64_t page_faults(void) {
    struct rusage usage = {0};
    system_call(getrusage, RUSAGE_SELF, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

/* The clone takes a while to end, so this looks ahead: by SPANS_AHEAD times the faults of about the last SPAN. */
static void watch_faults(long clone) {
    enum { SPAN = 10 * MILLISECOND };
    int64_t faults = page_faults(), time = nanoseconds(), recent = 0;
    while (system_call(wait4, clone, NULL, __WCLONE | WNOHANG) == 0) {
        int64_t new_faults = page_faults() - faults, elapsed = nanoseconds() - time;
        faults += new_faults, time += elapsed;
        recent = (recent + new_faults) * SPAN / (SPAN + elapsed);
        if (faults + SPANS_AHEAD * recent > fault_limit) system_call(kill, clone, SIGALRM);
        nap(MILLISECOND / 2);
    }
}

/* With no exit signal, the program's own wait() and SIGCHLD handler never see the clone.

   A copy of a descriptor would keep a port bound or a file locked after the target has closed it. So the clone starts
   out with the target's own table where the kernel lets it leave that, and the target gets the GIL back only when the
   clone has no descriptors and the OOM killer knows to pick it. The clone says so in a shared page.

   That page has a second use. Linux frees a victim's pages in batches, and may pick the next victim before the last
   batch. A dirty shared page ends a batch, so the clone keeps this one, above all others. */
static long clone_and_stand_aside(void) {
    bool shares_table = system_call(close_range, ~0u, ~0u) == 0;
    long is_done = raw_system_call(__NR_mmap, END_OF_MEMORY - PAGE_SIZE, PAGE_SIZE, PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (is_done < 0) return is_done;
    long clone = system_call(clone, shares_table ? CLONE_FILES : 0);
    if (clone == 0) {
        bool has_none = shares_table ? leave_descriptor_table() : close_each_descriptor();
        if (has_none) volunteer_for_oom_killer();
        INT(is_done, 0) = 1;
        system_call(futex, is_done, FUTEX_WAKE, 1);
        if (!has_none) system_call(exit_group, 1);
        return 0;
    }
    int64_t one_second[2] = {1, 0};
    while (clone > 0 && system_call(futex, is_done, FUTEX_WAIT, 0, one_second) == -EINTR) {}
    system_call(munmap, is_done, PAGE_SIZE);
    return clone;
}

/* `request` is six letters that tell this capture from any other, 15 bits for how many tenths of a second it may
   wait, and one for whether memory is tight. */
static void *clone_and_reap(void *request) {
    char name[16] = "leakhunt-";
    memcpy(name + 9, &request, 6);
    system_call(prctl, PR_SET_NAME, name);
    bool is_tight = (uint64_t)request >> 63;
    int64_t deadline = nanoseconds() + (int64_t)((uint64_t)request >> 48 & 0x7fff) * (SECOND / 10);
    if (!wait_until_world_can_stop(deadline) || !target.Py_IsInitialized()) return NULL;

    int state = target.PyGILState_Ensure();
    int64_t start = nanoseconds();
    volatile int64_t pause = 0;
    stop_world();
    long clone = nanoseconds() < deadline ? clone_and_stand_aside() : -1;
    if (clone == 0) run_clone(name, (address)&pause, is_tight);
    pause = nanoseconds() - start;
    start_world();
    target.PyGILState_Release(state);

    if (clone > 0 && is_tight) watch_faults(clone);
    while (clone > 0 && !is_tight && system_call(wait4, clone, NULL, __WCLONE) == -EINTR) {}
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
