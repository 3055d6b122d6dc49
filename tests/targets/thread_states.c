/* States of a thread that Python cannot set up or check. Each function says ready, and waits for a byte of input. */
#include <errno.h>
#include <poll.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xmmintrin.h>

#define EACH_VECTOR(step) ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" step "\n.endr"

static int take_byte(void) {
    char byte;
    return read(0, &byte, 1) == 1;
}

/* Returns whether the vector registers, the rounding mode and errno came through the wait. syscall() touches none. */
int hold_registers(void) {
    unsigned char before[512], after[512];
    for (int i = 0; i < 512; i++) before[i] = i * 7 + 1;
    struct pollfd input = {0, POLLIN, 0};
    unsigned usual = _mm_getcsr(), unusual = usual | _MM_ROUND_UP;
    if (write(1, "ready\n", 6) < 0) return 0;
    _mm_setcsr(unusual);
    errno = EDOM;
    __asm__ volatile(EACH_VECTOR("vmovdqu 32*\\n(%0), %%ymm\\n") : : "r"(before) : "memory");
    long polled = syscall(SYS_poll, &input, 1, -1);
    __asm__ volatile(EACH_VECTOR("vmovdqu %%ymm\\n, 32*\\n(%0)") : : "r"(after) : "memory");
    int is_whole = polled == 1 && errno == EDOM && _mm_getcsr() == unusual && !memcmp(before, after, 512);
    _mm_setcsr(usual);
    return take_byte() && is_whole;
}

static void wait_in_handler(int signal) {
    if (signal && write(1, "ready\n", 6) > 0) take_byte();
}

/* For all that leakhunt can tell, the handler has interrupted malloc. */
int stay_in_handler(void) {
    signal(SIGUSR2, wait_in_handler);
    return raise(SIGUSR2) == 0;
}

/* Called with the GIL, as uWSGI's master runs. Spins until a byte comes, and then returns only in a fork. */
int spin_and_fork(void) {
    struct pollfd input = {0, POLLIN, 0};
    char byte;
    if (write(1, "ready\n", 6) < 0) return -1;
    while (poll(&input, 1, 0) == 0)
        for (volatile int turn = 0; turn < 100000; turn++) {}
    if (read(0, &byte, 1) < 0) return -1;
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm(20);
        return 0;
    }
    wait(NULL);
    _exit(1);
}

static void wait_for_byte(void) {
    char byte;
    if (write(1, "ready\n", 6) < 0 || read(0, &byte, 1) < 0) _exit(1);
}

/* Keeps the process alive after Python has shut down. */
int linger_at_exit(void) { return on_exit((void (*)(int, void *))wait_for_byte, NULL); }
