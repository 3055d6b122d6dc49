#include "filling.h"

#include <linux/mman.h>
#include <linux/sched.h>
#include <linux/uio.h>
#include <linux/wait.h>

#include "runtime/ending.h"

enum { MSG_WAITALL = 0x100, POPULATE_FOR_WRITING = 23, WORKER_STACK_SIZE = 32 << 10 };

/* Nothing here may call mmap for itself, since the kernel might choose a place that the target's memory needs. */
static struct order order;
static struct span spans[SPANS_PER_ORDER];
static char worker_stacks[WORKER_LIMIT][WORKER_STACK_SIZE];
static int source; /* the descriptor that came with the order, or -1 */
static struct report report;
static int64_t next_span;

/* Returns false if leakhunt has no more to say. */
static bool receive_with_descriptor(void *buffer, size_t size) {
    struct { size_t length; int level, type, descriptor; } rights = {0};
    struct iovec data = {buffer, size};
    struct {
        void *name; int name_length;
        struct iovec *vectors; size_t vector_count;
        void *control; size_t control_length;
        int flags;
    } message = {NULL, 0, &data, 1, &rights, sizeof rights, 0};
    while (data.iov_len) {
        message.control_length = sizeof rights;
        long got = system_call(recvmsg, ORDERS, &message, MSG_WAITALL);
        if (got <= 0) return false;
        if (message.control_length) source = rights.descriptor;
        data = (struct iovec){(char *)data.iov_base + got, data.iov_len - got};
    }
    return true;
}

static void note_failure(long result) {
    if (result < 0 && !report.error) report.error = -result;
}

static void map(const struct span *span) {
    int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE | (source < 0 ? MAP_ANONYMOUS : 0) | order.argument;
    size_t size = span->end - span->start;
    note_failure(raw_system_call(__NR_mmap, span->start, size, PROT_READ | PROT_WRITE, flags, source, span->offset));
    /* A huge page would make its neighbours look resident. leakhunt asks for one where they all are. */
    system_call(madvise, span->start, size, MADV_NOHUGEPAGE);
}

static void populate(const struct span *span) {
    if (system_call(madvise, span->start, span->end - span->start, POPULATE_FOR_WRITING) == 0) return;
    /* Linux has that advice from 5.14. */
    for (address page = span->start; page < span->end; page += PAGE_SIZE) FIELD(volatile char, page, 0) = 0;
}

/* Returns how many bytes it got, which end at the first page that cannot be read. */
static long read_from(address at, const struct span *span) {
    struct iovec place = {(void *)at, span->end - at};
    /* This is the faster way, but Yama or a seccomp filter may leave the helper only the descriptor. */
    long pid = order.argument;
    long got = pid ? raw_system_call(__NR_process_vm_readv, pid, (long)&place, 1, (long)&place, 1, 0) : 0;
    return got > 0 ? got : system_call(pread64, source, at, place.iov_len, span->offset + (at - span->start));
}

static void fill(const struct span *span) {
    for (address at = span->start; at < span->end;) {
        long got = read_from(at, span);
        if (got <= 0) __atomic_fetch_add(&report.unread_bytes, PAGE_SIZE, __ATOMIC_RELAXED);
        at += got > 0 ? (size_t)got : PAGE_SIZE;
    }
}

static void act_on(const struct span *span) {
    size_t size = span->end - span->start;
    switch (order.action) {
    case ACTION_MAP: return map(span);
    case ACTION_UNMAP: return note_failure(system_call(munmap, span->start, size));
    case ACTION_PROTECT: return note_failure(system_call(mprotect, span->start, size, order.argument));
    case ACTION_ADVISE: return (void)system_call(madvise, span->start, size, order.argument);
    case ACTION_POPULATE: return populate(span);
    case ACTION_FILL: return fill(span);
    }
}

static void take_spans(void) {
    for (int64_t i; (i = __atomic_fetch_add(&next_span, 1, __ATOMIC_RELAXED)) < order.span_count;) act_on(&spans[i]);
}

/* A worker is a process that shares the helper's memory. Once it has been reaped, it is sure to be gone. */
static void share_out_spans(void) {
    next_span = 0;
    for (int64_t i = 0; i < LEAST(order.workers, WORKER_LIMIT) - 1; i++)
        clone_onto_stack(CLONE_VM | CLONE_FILES, (address)worker_stacks[i] + WORKER_STACK_SIZE, take_spans);
    take_spans();
    while (order.workers > 1 && system_call(wait4, -1, NULL, __WCLONE) > 0) {}
}

void obey_orders(void) {
    for (source = -1; receive_with_descriptor(&order, sizeof order); source = -1) {
        if (order.span_count > SPANS_PER_ORDER) end_clone(1);
        if (!receive_with_descriptor(spans, order.span_count * sizeof *spans)) end_clone(1);
        share_out_spans();
        if (source >= 0) system_call(close, source);
        if (order.action != ACTION_REPORT) continue;
        system_call(write, ORDERS, &report, sizeof report);
        report = (struct report){0};
    }
}
