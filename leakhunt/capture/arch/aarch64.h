/* All that the stub knows about aarch64. x86_64.h explains the names.
 *
 * Nothing here flushes the instruction cache. Code is copied either through /proc/PID/mem or into pages that mprotect
 * makes executable afterwards, and Linux flushes in both cases. */
#pragma once
#include <asm/unistd.h>
#include <linux/audit.h>

#include "aarch64_constants.h"

/* These depend on how the kernel was built, so leakhunt writes them into the image. */
#define PAGE_SIZE (target.page_size)
#define END_OF_MEMORY (target.end_of_memory)

#define SECCOMP_ARCHITECTURE AUDIT_ARCH_AARCH64
#define MUTEX_SIZE 48

#define ALARM_CALL __NR_setitimer
#define POLL_CALL __NR_ppoll
#define set_alarm(seconds) system_call(setitimer, ITIMER_REAL, ((long[]){0, 0, seconds, 0}), NULL)
#define poll_one(wanted, milliseconds) system_call(ppoll, wanted, 1, ((long[]){0, (milliseconds) * MILLISECOND}), NULL)

static inline long raw_system_call(long number, long a, long b, long c, long d, long e, long f) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                  x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc 0; mov x5, 0" : "+r"(x0), "+r"(x5) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
    return x0;
}

/* clang has no __builtin_setjmp here. The compiler saves what it needs, as it is told that all registers are lost. */
static inline long call_with_way_back(void **place, void (*work)(unsigned long), unsigned long argument) {
    register unsigned long x0 __asm__("x0") = argument, x1 __asm__("x1") = (long)work, x2 __asm__("x2") = (long)place;
    __asm__ volatile("stp x29, x30, [sp, -16]!; adr x3, 1f; mov x4, sp; stp x3, x4, [x2];"
                     "blr x1; mov x0, 1; 1: ldp x29, x30, [sp], 16"
                     : "+r"(x0), "+r"(x1), "+r"(x2)
                     :
                     : "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15", "x16", "x17",
                       "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27", "x28", "v0", "v1", "v2",
                       "v3", "v4", "v5", "v6", "v7", "v8", "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17",
                       "v18", "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v28", "v29", "v30", "v31",
                       "memory", "cc");
    return x0;
}

static inline _Noreturn void take_way_back(void **place) {
    __asm__ volatile("ldp x1, x2, [%0]; mov sp, x2; mov x0, 0; br x1" : : "r"(place) : "x0", "x1", "x2", "memory");
    __builtin_unreachable();
}

/* It is not a function of its own, because no prologue may move the stack before the call. */
static inline void *signal_restorer(void) {
    void *code;
    __asm__("adr %0, 1f; b 2f; 1: mov x8, %1; svc 0; 2:" : "=r"(code) : "i"(__NR_rt_sigreturn));
    return code;
}

/* The rest is for the helper that holds a copy. */

#define PROGRAM_ENTRY

static inline _Noreturn void call_on_stack(void (*function)(unsigned long), unsigned long argument, unsigned long top) {
    register unsigned long x0 __asm__("x0") = argument;
    __asm__ volatile("mov sp, %2; blr %0; udf 0" : : "r"(function), "r"(x0), "r"(top & -16ul) : "memory");
    __builtin_unreachable();
}

static inline long clone_onto_stack(long flags, unsigned long top, void (*work)(void)) {
    register long x8 __asm__("x8") = __NR_clone, x0 __asm__("x0") = flags, x1 __asm__("x1") = top & -16ul;
    __asm__ volatile("svc 0; cbnz x0, 1f; blr %3; mov x8, %4; mov x0, 0; svc 0; 1:"
                     : "+&r"(x0) : "r"(x8), "r"(x1), "r"(work), "i"(__NR_exit) : "memory");
    return x0;
}

static inline void set_thread_pointer(unsigned long pointer) {
    __asm__ volatile("msr tpidr_el0, %0" : : "r"(pointer) : "memory");
}

/* One register has the first argument and the result. */
static inline unsigned long trapped_argument(const unsigned long *context) { return context[23]; }
static inline void set_trapped_result(unsigned long *context, unsigned long result) { context[23] = result; }
