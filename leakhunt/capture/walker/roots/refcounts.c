#include "refcounts.h"

#include "runtime/memory.h"

static struct table counted_elsewhere;

static void add_references(address object, int64_t count) {
    table_put(&counted_elsewhere, object, table_get(&counted_elsewhere, object) + count);
}

static bool is_deferred(address object) { return L.is_free_threaded && has_gc_bit(object, L.bit_deferred); }

static int64_t count_in_header(address object) {
    return FIELD(uint32_t, object, L.object_local_count) +
           (NUMBER(object, L.object_shared_count) >> L.shared_count_shift);
}

void add_counts_of_thread(address thread) {
    if (!L.is_free_threaded) return;
    address objects = WORD(WORD(thread, L.thread_interpreter), L.interpreter_counted_objects),
            counts = WORD(thread, L.thread_counts);
    for (int64_t i = 0; i < NUMBER(thread, L.thread_counts_length); i++)
        if (NUMBER(counts, 8 * i) && WORD(objects, 8 * i)) add_references(WORD(objects, 8 * i), NUMBER(counts, 8 * i));
}

bool count_if_deferred(address object) {
    if (!object || !is_deferred(object)) return false;
    add_references(object, 1);
    return true;
}

uint32_t merged_refcount(address object) {
    if (is_immortal(object)) return UINT32_MAX;
    int64_t count = count_in_header(object);
    if (is_deferred(object)) count += (int64_t)table_get(&counted_elsewhere, object) - L.deferred_bias;
    return count < 0 ? 0 : LEAST(count, INT32_MAX);
}

bool has_references(address object) { return count_in_header(object) > 0; }
