#include "confinement.h"

#include <linux/capability.h>

#include "runtime/filter.h"
#include "runtime/job.h"
#include "runtime/sandbox.h"

enum { NOBODY = 65534, SA_SIGINFO = 4 };
/* The pipe that one experiment makes has this and STANDARD_ERROR as its ends. */
enum { SPARE_READER = 1 };

void end_with_leakhunt(void) { system_call(prctl, PR_SET_PDEATHSIG, SIGKILL); }

/* leakhunt starts the helper with only its three standard descriptors. */
static bool keep_only_pipes(void) { return !system_call(close, SPARE_READER) && !system_call(close, ORDERS); }

/* Root stays root only where there is no other user to become, as in some containers. It loses its powers there too. */
static bool give_up_privileges(void) {
    if (system_call(geteuid, 0) == 0) {
        system_call(setgroups, 0, NULL);
        system_call(setresgid, NOBODY, NOBODY, NOBODY);
        system_call(setresuid, NOBODY, NOBODY, NOBODY);
    }
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    bool is_powerless = system_call(capset, &header, none) == 0;
    /* A change of user resets both of these. */
    end_with_leakhunt();
    return system_call(prctl, PR_SET_DUMPABLE, 0) == 0 && is_powerless;
}

/* The kernel's program break is the helper's own, so the target's is kept here. */
static address program_break;

static address page_after(address at) { return (at + PAGE_SIZE - 1) & -PAGE_SIZE; }

static void move_break(address wanted) {
    address from = page_after(program_break), to = page_after(wanted);
    if (!program_break || wanted < job.heap_start) return;
    if (to < from) system_call(munmap, to, from - to);
    long added = to <= from ? (long)from : raw_system_call(__NR_mmap, from, to - from, PROT_READ | PROT_WRITE,
                                                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if ((address)added == from) program_break = wanted;
}

static void on_trapped_call(int signal, const int *details, unsigned long *context) {
    enum { NUMBER_OF_CALL = 6 }; /* si_syscall, as an index of the ints in a siginfo_t */
    if (details[NUMBER_OF_CALL] != __NR_brk) on_fault(signal);
    move_break(trapped_argument(context));
    set_trapped_result(context, program_break);
}

/* Unlike the clone's filter, this one has no key that the target's code could read and pass. */
static bool forbid_system_calls(void) {
    struct sock_filter rules[] = {
        /* Shared memory does not count as the helper's own, so it would escape the bound on that. */
        LOAD(nr), IF_EQUAL(__NR_mmap, 3), LOAD(args[3]), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, MAP_SHARED, 0, 1),
        RETURN(SECCOMP_RET_ERRNO | EPERM),
        RULES_FOR_ANY_CODE, ALLOW(rt_sigreturn), ALLOW_NUMBER(ALARM_CALL), ALLOW(mincore), ALLOW(clock_gettime),
        ALLOW_IF(read, 0, JOB_READER), ALLOW_IF(write, 0, DATA_WRITER),
        IF_EQUAL(__NR_brk, 1), RETURN(SECCOMP_RET_TRAP),
        /* A helper that will make no experiments, as one with a core never does, stops reading here. */
        BPF_JUMP(BPF_JMP | BPF_JA, job.stays_for_experiments, 0, 0), RETURN(SECCOMP_RET_ERRNO | EPERM),
        ALLOW_IF(clone, 0, 0), ALLOW(wait4), ALLOW_NUMBER(POLL_CALL), ALLOW(pipe2), ALLOW(close),
        ALLOW_IF(read, 0, SPARE_READER),
        /* A fork may ask to be killed with the helper, and cannot take that back. */
        IF_EQUAL(__NR_prctl, 5), LOAD(args[0]), IF_EQUAL(PR_SET_PDEATHSIG, 3), LOAD(args[1]), IF_EQUAL(SIGKILL, 1),
        RETURN(SECCOMP_RET_ALLOW),
        RETURN(SECCOMP_RET_ERRNO | EPERM),
    };
    return install_filter(rules, COUNT(rules));
}

bool shut_in(void) {
    program_break = job.heap_end;
    handle(SIGSYS, (void (*)(int))(void *)on_trapped_call, SA_SIGINFO | SA_NODEFER);
    return keep_only_pipes() && give_up_privileges() && forbid_system_calls();
}
