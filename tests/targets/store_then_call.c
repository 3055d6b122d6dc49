/* For aarch64. Writes a word with the value that it has, and makes a system call in the very next instruction. */
#include <sys/syscall.h>

void store_then_call(long *word) {
    register long number __asm__("x8") = SYS_getpid;
    __asm__ volatile("str %1, [%0]; svc 0" : : "r"(word), "r"(*word), "r"(number) : "x0", "memory");
}
