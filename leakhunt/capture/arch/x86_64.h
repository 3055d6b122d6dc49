/* All that the stub knows about the processor. */
#pragma once
#include <asm/unistd.h>
#include <linux/audit.h>

#include "x86_64_constants.h"

#define SECCOMP_ARCHITECTURE AUDIT_ARCH_X86_64

/* The kernel's own struct, which is not libc's. */
struct signal_action {
    void (*handler)(int);
    unsigned long flags;
    void (*restorer)(void);
    unsigned long mask;
};
#define SIGNAL_HAS_RESTORER 0x04000000

/* The sixth argument's register is cleared afterwards, so that no later call passes the sandbox's key by chance. */
static inline long raw_system_call(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall; xor %%r9d, %%r9d" : "+a"(number), "+r"(r9) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
                     : "rcx", "r11", "memory", "cc");
    return number;
}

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

__attribute__((naked, unused)) static void return_from_handler(void) { __asm__("mov $15, %eax; syscall"); }

/* In the ucontext that a handler of SIGSYS is given: the first argument of the call, and the place for its result. */
static inline unsigned long trapped_argument(const unsigned long *context) { return context[13]; }
static inline void set_trapped_result(unsigned long *context, unsigned long result) { context[18] = result; }
