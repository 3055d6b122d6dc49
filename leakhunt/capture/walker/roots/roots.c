#include "roots.h"

#include "allocators/blocks.h"
#include "allocators/mimalloc.h"
#include "allocators/pymalloc.h"
#include "frames.h"
#include "greenlets.h"
#include "objects/dicts.h"
#include "objects/rows.h"
#include "objects/sizes.h"
#include "refcounts.h"
#include "runtime/output.h"
#include "runtime/sandbox.h"
#include "tracemalloc.h"
#include "tracked.h"

/* Identities for pseudo-objects that have no address of their own. */
enum { ROOT = 0, INTERPRETER = 16, ATEXIT_TABLE = 32 };

static address interpreter, collector;
static struct vector threads; /* newest first */

static void refer_to_modules(address modules) {
    if (!is_dict(modules)) return;
    struct dict_cursor cursor = dict_entries(modules);
    for (address name, module; next_dict_entry(&cursor, &name, &module);)
        if (plan_of(module)->form == FORM_MODULE && send_name(name) != NO_TEXT) refer(module, named(EDGE_MODULE, name));
}

static void send_root(void) {
    uint32_t type = send_pseudo_type(NAME_ROOT_TYPE);
    despite_damage(refer_to_modules, WORD(interpreter, L.interpreter_modules));
    for (size_t i = threads.count; i--;)
        refer_to_pseudo_object(pseudo(threads.items[i]), spelled(EDGE_ROOT, NAME_THREAD));
    refer_to_suspended_greenlets();
    refer(WORD(collector, L.gc_garbage), with(spelled(EDGE_ROOT, NAME_GC_GARBAGE), OWNS));
    refer(WORD(collector, L.gc_callbacks), with(spelled(EDGE_ROOT, NAME_GC_CALLBACKS), OWNS));
    if (L.atexit_list != ABSENT)
        refer(WORD(interpreter, L.atexit_list), with(spelled(EDGE_ROOT, NAME_ATEXIT_CALLBACKS), OWNS));
    if (L.atexit_array != ABSENT) refer_to_pseudo_object(ATEXIT_TABLE, spelled(EDGE_ROOT, NAME_ATEXIT_CALLBACKS));
    refer(interned_table, with(spelled(EDGE_ROOT, NAME_INTERNED_STRINGS), OWNS));
    refer_to_pseudo_object(INTERPRETER, spelled(EDGE_ROOT, NAME_INTERPRETER));
    refer_to_tracemalloc();
    refer_to_pseudo_object(STATIC_DATA, spelled(EDGE_ROOT, NAME_STATIC_DATA));
    refer_to_pseudo_object(NATIVE_STACKS, spelled(EDGE_ROOT, NAME_NATIVE_STACKS));
    send_pseudo_object(ROOT, type);
}

/* A thread that drops a reference which another has counted leaves it in a queue, until that one next runs. */
static void refer_to_merge_queue(address chunk) {
    for (; chunk; chunk = WORD(chunk, L.chunk_previous))
        for (int64_t i = 0; i < NUMBER(chunk, L.chunk_length); i++)
            refer(WORD(chunk, L.chunk_objects + 8 * i), with(spelled(EDGE_ROOT, NAME_MERGE_QUEUE), OWNS));
}

static void describe_free_thread(address thread) {
    refer_to_merge_queue(WORD(thread, L.thread_merge_queue));
    refer_to_merge_queue(WORD(thread, L.thread_local_merge_queue));
    refer_to_c_references(thread);
    /* Its state and its table of counts are large. As native blocks, they would hide a leak of threads behind them. */
    meet(thread);
    if (WORD(thread, L.thread_counts)) meet(WORD(thread, L.thread_counts));
    scan_for_blocks(thread + L.sizeof_thread, thread + L.sizeof_whole_thread);
}

static void describe_thread(address thread) {
    list_running_frames(thread);
    refer_to_listed_frames();
    refer(WORD(thread, L.thread_dict), with(spelled(EDGE_ROOT, NAME_THREAD_LOCALS), OWNS));
    refer(WORD(thread, L.thread_context), with(spelled(EDGE_ROOT, NAME_CONTEXT), OWNS));
    if (L.is_free_threaded) describe_free_thread(thread);
    scan(thread, thread + L.sizeof_thread, 0);
}

static void send_threads(void) {
    uint32_t type = send_pseudo_type(NAME_THREAD);
    for (size_t i = 0; i < threads.count; i++) {
        despite_damage(describe_thread, threads.items[i]);
        send_pseudo_object(pseudo(threads.items[i]), type);
        send_listed_frames();
    }
}

static void refer_to_atexit_callbacks(address table) {
    for (int i = 0; i < INT(interpreter, L.atexit_count); i++) {
        address callback = WORD(table, 8 * i); /* a function, its args and its kwargs */
        for (int part = 0; callback && part < 3; part++)
            refer(WORD(callback, 8 * part), with(unnamed(EDGE_ITEM), OWNS));
    }
}

static void send_atexit_table(void) {
    despite_damage(refer_to_atexit_callbacks, WORD(interpreter, L.atexit_array));
    send_pseudo_object(ATEXIT_TABLE, send_pseudo_type(NAME_ATEXIT_TABLE));
}

/* The method cache is skipped: it is most of the struct, and its values are borrowed. */
static void scan_interpreter(address end) {
    bool has_cache = L.interpreter_type_cache != ABSENT;
    scan(interpreter, has_cache ? interpreter + L.interpreter_type_cache : end, 0);
    if (has_cache) scan(interpreter + L.interpreter_type_cache + L.sizeof_type_cache, end, 0);
}

static void send_interpreter(void) {
    despite_damage(scan_interpreter, interpreter + L.sizeof_interpreter);
    send_pseudo_object(INTERPRETER, send_pseudo_type(NAME_INTERPRETER));
}

static void send_collector(void) {
    put_bytes(COLUMN_COLLECTOR, collector, L.sizeof_gc);
    address statistics =
        L.gc_statistics != ABSENT ? collector + L.gc_statistics : WORD(collector, L.gc_statistics_pointer);
    if (!is_readable(statistics, L.sizeof_all_statistics)) statistics = (address)allocate(L.sizeof_all_statistics);
    put_bytes(COLUMN_COLLECTOR, statistics, L.sizeof_all_statistics);
}

static void list_threads(address own_thread) {
    for (address thread = WORD(interpreter, L.interpreter_threads); thread; thread = WORD(thread, L.thread_next))
        if (thread != own_thread) vector_push(&threads, thread);
}

static void find_greenlets(address modules) { find_suspended_greenlets(modules, collector); }

void walk_heap(address own_thread) {
    interpreter = main_interpreter();
    despite_damage(list_threads, own_thread);
    collector = interpreter + L.interpreter_gc;
    if (L.interpreter_interned != ABSENT) interned_table = WORD(interpreter, L.interpreter_interned);
    regions = allocate(sizeof *regions << (ADDRESS_BITS - REGION_BITS));
    if (!L.is_free_threaded) find_arenas();
    find_segments(interpreter);
    for (size_t i = 0; i < threads.count; i++) add_counts_of_thread(threads.items[i]);
    send_collector();
    despite_damage(replace_allocator, 0);

    /* Whatever is met later is then on no list, and has to be walked on the spot. */
    meet_tracked_objects(collector);
    despite_damage(find_greenlets, WORD(interpreter, L.interpreter_modules));
    send_root();
    send_threads();
    send_suspended_greenlets();
    if (L.atexit_array != ABSENT) send_atexit_table();
    send_interpreter();
    send_tracemalloc();
    walk_waiting_objects();
    for_each_tracked_object(collector, walk);
    walk_allocators();
    flush_last_rows();
    send_labels();
}
