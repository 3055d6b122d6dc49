/* All that the stub knows about the processor. */
#pragma once
#include <linux/audit.h>

#include "x86_64_constants.h"

#define SECCOMP_ARCHITECTURE AUDIT_ARCH_X86_64

/* The kernel's own struct, which is not libc's. */
struct signal_action {
    void (*handler)(int);
    unsigned long flags;
    void (*restorer)(int);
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
