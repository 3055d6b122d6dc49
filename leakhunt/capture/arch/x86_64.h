/* All that the stub knows about x86-64. */
#pragma once
#include <asm/unistd.h>
#include <linux/audit.h>

#include "x86_64_constants.h"

#define SECCOMP_ARCHITECTURE AUDIT_ARCH_X86_64
#define MUTEX_SIZE 40 /* of a pthread_mutex_t */

/* Newer processors lack these two system calls. The wait is of under a second. */
#define ALARM_CALL __NR_alarm
#define POLL_CALL __NR_poll
#define set_alarm(seconds) system_call(alarm, seconds)
#define poll_one(wanted, milliseconds) system_call(poll, wanted, 1, milliseconds)

/* The sixth argument's register is cleared afterwards, so that no later call passes the sandbox's key by chance. */
static inline long raw_system_call(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall; xor %%r9d, %%r9d" : "+a"(number), "+r"(r9) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
                     : "rcx", "r11", "memory", "cc");
    return number;
}

/* The first is true if `work` returns, and false if it ends in the second. `place` has room for five words. */
#define call_with_way_back(place, work, argument) (__builtin_setjmp(place) ? 0 : ((work)(argument), 1))
#define take_way_back(place) __builtin_longjmp(place, 1)

/* The code that a signal handler returns to. */
__attribute__((naked, unused)) static void return_from_handler(void) { __asm__("mov $15, %eax; syscall"); }
static inline void *signal_restorer(void) { return return_from_handler; }

/* The rest is for the helper that holds a copy. */

/* The kernel starts a program with its stack aligned as it is before a call, not after one. */
#define PROGRAM_ENTRY __attribute__((force_align_arg_pointer))

static inline _Noreturn void call_on_stack(void (*function)(unsigned long), unsigned long argument, unsigned long top) {
    __asm__ volatile("mov %2, %%rsp; call *%0; ud2" : : "r"(function), "D"(argument), "r"(top & -16ul) : "memory");
    __builtin_unreachable();
}

/* A `clone` whose child calls `work` on a stack of its own, and then exits. */
static inline long clone_onto_stack(long flags, unsigned long top, void (*work)(void)) {
    long result = __NR_clone;
    __asm__ volatile("syscall; test %%rax, %%rax; jnz 1f; call *%3; mov %4, %%eax; xor %%edi, %%edi; syscall; 1:"
                     : "+a"(result) : "D"(flags), "S"(top & -16ul), "b"(work), "i"(__NR_exit)
                     : "rcx", "r11", "memory", "cc");
    return result;
}

/* From then on, the target's code finds that thread's thread-local variables. */
static inline void set_thread_pointer(unsigned long pointer) {
    enum { ARCH_SET_FS = 0x1002 };
    raw_system_call(__NR_arch_prctl, ARCH_SET_FS, pointer, 0, 0, 0, 0);
}

/* In the ucontext that a handler of SIGSYS is given: the first argument of the call, and the place for its result. */
static inline unsigned long trapped_argument(const unsigned long *context) { return context[13]; }
static inline void set_trapped_result(unsigned long *context, unsigned long result) { context[18] = result; }
