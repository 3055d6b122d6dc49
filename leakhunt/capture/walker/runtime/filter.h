/* What the seccomp filters of the clone and of the helper have in common. */
#pragma once
#include <linux/filter.h>
#include <linux/mman.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "sandbox.h"

enum { EPERM = 1, FUTEX_COMMAND = 0x7f };

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF_EQUAL(value, skip_otherwise) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skip_otherwise)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW_NUMBER(number) IF_EQUAL(number, 1), RETURN(SECCOMP_RET_ALLOW)
#define ALLOW(name) ALLOW_NUMBER(__NR_##name)
#define ALLOW_IF(name, argument, value) \
    IF_EQUAL(__NR_##name, 3), LOAD(args[argument]), IF_EQUAL(value, 1), RETURN(SECCOMP_RET_ALLOW), LOAD(nr)

/* With these, the target's code can change the memory that it runs in. They leave the call's number loaded. */
#define RULES_FOR_ANY_CODE \
    LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SECCOMP_ARCHITECTURE, 1, 0), RETURN(SECCOMP_RET_KILL), \
    LOAD(nr), ALLOW(mmap), ALLOW(mremap), ALLOW(munmap), ALLOW(exit_group), ALLOW_IF(madvise, 2, MADV_DONTNEED), \
    /* This is closed, but for one experiment that makes it a pipe. */ \
    ALLOW_IF(write, 0, STANDARD_ERROR), \
    /* The thread that holds the lock is not here, so a wait would never end. A wake has nobody to wake. */ \
    IF_EQUAL(__NR_futex, 5), LOAD(args[1]), BPF_STMT(BPF_ALU | BPF_AND | BPF_K, FUTEX_COMMAND), \
    IF_EQUAL(FUTEX_WAKE, 1), RETURN(SECCOMP_RET_ERRNO | 0), RETURN(SECCOMP_RET_TRAP)

static inline bool install_filter(struct sock_filter *rules, size_t count) {
    struct sock_fprog program = {count, rules};
    return system_call(prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 &&
           system_call(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}
