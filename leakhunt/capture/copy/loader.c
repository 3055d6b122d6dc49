/* The program that a helper starts as. It moves into the stub, at a place that the target's memory leaves free.
 *
 * It links to nothing, so the kernel knows of no thread-local memory in it, and the stub can unmap all of it.
 */
#include <linux/mman.h>

#include "runtime/system.h"

static void read_all(void *buffer, size_t count) {
    for (long got; count; buffer = (char *)buffer + got, count -= got)
        if ((got = system_call(read, ORDERS, buffer, count)) <= 0) system_call(exit_group, 1);
}

PROGRAM_ENTRY void _start(void) {
    static struct home home;
    read_all(&home, sizeof home);
    long start = raw_system_call(__NR_mmap, home.start, home.end - home.start, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if ((address)start != home.start) system_call(exit_group, 1);
    read_all((void *)home.image, home.image_size);
    if (system_call(mprotect, home.image, home.image_size, PROT_READ | PROT_EXEC)) system_call(exit_group, 1);
    call_on_stack((void (*)(address))home.entry, (address)&home, home.image);
}
