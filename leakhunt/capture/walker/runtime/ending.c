/* The OOM killer cannot see a process that has begun to exit, though its pages are still charged and the target is
 * still copying them. It would pick the target. So where memory is tight, the clone frees its pages first. */
#include "ending.h"

#include <linux/mman.h>

#define ENOMEM 12
/* What may be left around the stub, the stack, and each mapping that the kernel will not empty. */
#define GRAIN ((address)1 << 19)

bool memory_is_tight;

/* madvise passes over holes, but stops at a mapping such as [vvar]. Halving the range gets past that. */
static void drop_pages(address start, address end) {
    if (start >= end) return;
    long result = system_call(madvise, start, end - start, MADV_DONTNEED);
    if (result == 0 || result == -ENOMEM || end - start <= GRAIN) return;
    address middle = (start + (end - start) / 2) & -PAGE_SIZE;
    drop_pages(start, middle);
    drop_pages(middle, end);
}

static void drop_all_but_stub_and_stack(void) {
    address stub = (address)drop_pages & -PAGE_SIZE, stack = (address)&stub & -PAGE_SIZE;
    address low = LEAST(stub, stack), high = stub + stack - low;
    drop_pages(0, low - GRAIN);
    drop_pages(low + GRAIN, high - GRAIN);
    drop_pages(high + GRAIN, END_OF_MEMORY);
}

void end_clone(int status) {
    bool may_drop = memory_is_tight && system_call(madvise, 0, 0, MADV_DONTNEED) == 0;
    if (may_drop) drop_all_but_stub_and_stack();
    for (;;) system_call(exit_group, status);
}
