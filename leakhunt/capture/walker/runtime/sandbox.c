#include "sandbox.h"

#include "ending.h"
#include "experiments.h"
#include "filter.h"
#include "job.h"
#include "output.h"
#include "roots/roots.h"

enum { SIG_SETMASK = 2, RLIMIT_NOFILE = 7, SA_RESTORER = 0x04000000 };

extern char globals_start[], globals_end[];
struct layout layout;
struct job job;
struct recipe *recipes;
struct mapping *mappings;
address *registers;
static void **way_back;

bool guarded(void (*work)(address), address argument) {
    void *here[5];
    void **outer = way_back;
    way_back = here;
    bool has_returned = call_with_way_back(here, work, argument);
    way_back = outer;
    return has_returned;
}

void despite_damage(void (*work)(address), address argument) {
    if (!job.tolerates_damage) work(argument);
    else if (!guarded(work, argument)) unreadable_objects++;
}

void on_fault(int signal) {
    if (!way_back) end_clone(signal);
    take_way_back(way_back);
}

void handle(int signal, void (*handler)(int), unsigned long flags) {
    /* This is the kernel's own struct, which is not libc's. */
    struct {
        void (*handler)(int);
        unsigned long flags;
        void *restorer;
        unsigned long mask;
    } action = {handler, flags | SA_RESTORER, signal_restorer(), 0};
    system_call(rt_sigaction, signal, &action, NULL, sizeof action.mask);
}

void take_over_signals(void) {
    const int faults[] = {SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV, SIGSYS};
    unsigned long blocked = ~(1ul << (SIGALRM - 1));
    handle(SIGALRM, end_clone, 0);
    for (size_t i = 0; i < COUNT(faults); i++) {
        handle(faults[i], on_fault, SA_NODEFER);
        blocked &= ~(1ul << (faults[i] - 1));
    }
    system_call(rt_sigprocmask, SIG_SETMASK, &blocked, NULL, sizeof blocked);
}

bool leave_descriptor_table(void) {
    enum { CLOSE_RANGE_UNSHARE = 2 };
    return system_call(close_range, 0, ~0u, CLOSE_RANGE_UNSHARE) == 0;
}

bool close_each_descriptor(void) {
    uint64_t limits[2] = {0, 0};
    if (system_call(getrlimit, RLIMIT_NOFILE, limits)) return false;
    for (uint64_t descriptor = 0; descriptor < limits[0]; descriptor++) system_call(close, descriptor);
    return true;
}

void volunteer_for_oom_killer(void) {
    enum { AT_FDCWD = -100, O_WRONLY = 1 };
    long file = system_call(openat, AT_FDCWD, "/proc/self/oom_score_adj", O_WRONLY);
    if (file < 0) return;
    system_call(write, file, "1000", 4);
    system_call(close, file);
}

void receive(void *buffer, size_t count) {
    for (size_t done = 0; done < count;) {
        long got = system_call(read, JOB_READER, (char *)buffer + done, count - done);
        if (got <= 0) end_clone(1);
        done += got;
    }
}

static void *receive_array(size_t size) {
    void *array = allocate(size);
    receive(array, size);
    return array;
}

/* leakhunt sends one byte when it has opened its ends of the pipes. From then on they fail as soon as it is gone. */
static void wait_for_leakhunt(void) {
    char greeting;
    receive(&greeting, 1);
    system_call(close, JOB_WRITER);
    system_call(close, DATA_READER);
}

void receive_job(void) {
    receive(&layout, sizeof layout);
    receive(&job, sizeof job);
    recipes = receive_array(job.recipe_count * sizeof *recipes);
    mappings = receive_array((job.mapping_count + job.shared_count) * sizeof *mappings);
    registers = receive_array(job.register_count * sizeof *registers);
}

static bool protect_shared_mappings(void) {
    const struct mapping *shared = mappings + job.mapping_count;
    for (int64_t i = 0; i < job.shared_count; i++)
        if (system_call(mprotect, shared[i].start, shared[i].end - shared[i].start, PROT_READ)) return false;
    return true;
}

/* The target's own code, such as a finalizer in an experiment, can change the clone's memory and nothing else. */
static bool forbid_system_calls(void) {
    struct sock_filter rules[] = {
        RULES_FOR_ANY_CODE, ALLOW(brk),
        LOAD(args[5]), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SANDBOX_KEY, 1, 0), RETURN(SECCOMP_RET_ERRNO | EPERM),
        LOAD(nr), ALLOW(read), ALLOW(write), ALLOW_NUMBER(ALARM_CALL), ALLOW(mincore), ALLOW(clone), ALLOW(wait4),
        ALLOW_NUMBER(POLL_CALL), ALLOW(kill), ALLOW(pipe2), ALLOW(close), RETURN(SECCOMP_RET_ERRNO | EPERM),
    };
    return install_filter(rules, COUNT(rules));
}

void do_job(address own_thread) {
    if (!guarded(walk_heap, own_thread)) give_up(OUTCOME_CRASHED);
    send_outcome(OUTCOME_COMPLETE);
}

void run_clone(char *name, address pause, bool is_tight) {
    if (system_call(mprotect, globals_start, globals_end - globals_start, PROT_READ | PROT_WRITE)) end_clone(1);
    memory_is_tight = is_tight;
    take_over_signals();
    int ends[2];
    if (system_call(pipe2, ends, 0) || system_call(pipe2, ends, 0) || ends[1] != DATA_WRITER) end_clone(1);
    open_output();
    PUT(COLUMN_PAUSE_ADDRESS, pause);
    flush(COLUMN_PAUSE_ADDRESS);
    set_alarm(GREETING_PATIENCE_SECONDS);
    /* The new name tells leakhunt that the descriptors are now the pipes, and no longer the target's. */
    name[8] = '=';
    system_call(prctl, PR_SET_NAME, name);

    wait_for_leakhunt();
    set_alarm(PATIENCE_SECONDS);
    receive_job();
    set_alarm(PATIENCE_SECONDS);
    /* A core dump would hold every secret of the target. */
    system_call(prctl, PR_SET_DUMPABLE, 0);
    if (!protect_shared_mappings() || !forbid_system_calls()) give_up(OUTCOME_NO_SANDBOX);
    address thread = target.PyGILState_GetThisThreadState();
    do_job(thread);
    if (job.stays_for_experiments) serve_experiments(thread);
    end_clone(0);
}
