#include "experiments.h"

#include <linux/poll.h>
#include <linux/prctl.h>
#include <linux/wait.h>

#include "allocators/residence.h"
#include "ending.h"
#include "in_target/world.h"
#include "objects/cpython.h"
#include "objects/sizes.h"
#include "output.h"
#include "roots/refcounts.h"
#include "roots/tracked.h"
#include "sandbox.h"

enum { DOMAIN_RAW = 0, DEBUG_SAVEALL = 32, POLL_MILLISECONDS = 2, EXPERIMENT_SECONDS = 20 };

static struct request request;
static void *details;
static address interpreter, collector;

#define ANSWER_WITH(word) PUT(COLUMN_ANSWER, word)

void forget_other_threads(address thread) {
    interpreter = WORD(thread, L.thread_interpreter);
    address gil = L.runtime_gil_locks != ABSENT ? (address)target._PyRuntime + L.runtime_gil_locks
                                                : interpreter + L.interpreter_gil_locks;
    memset((void *)gil, 0, L.sizeof_gil_locks);
    if (L.interpreter_drop_request != ABSENT) INT(interpreter, L.interpreter_drop_request) = 0;
    else BYTE(thread, L.thread_eval_breaker) = 0;
}

/* Nobody is left to wake, or to take over the references that are dropped here: those are then merged on the spot. */
static void start_world_alone(address own_thread) {
    target._PyParkingLot_AfterFork();
    if (!job.thread_state) start_world(); /* only a clone has stopped it */
    for (address thread = WORD(interpreter, L.interpreter_threads); thread; thread = WORD(thread, L.thread_next))
        if (thread != own_thread) WORD(thread, L.thread_owner_id) = 0;
}

static void collect(int debug) {
    INT(collector, L.gc_enabled) = 1;
    INT(collector, L.gc_debug) = debug;
    INT(collector, L.gc_collecting) = 0;
    if (WORD(collector, L.gc_callbacks)) NUMBER(WORD(collector, L.gc_callbacks), OBJECT_HEAD) = 0;
    target.PyGC_Collect();
    /* No collection is to start by itself while the cuts are made. */
    INT(collector, L.gc_enabled) = 0;
}

static struct allocator object_allocator;
static struct arena_allocator {
    void *context, *allocate;
    void (*free)(void *context, void *arena, size_t size);
} arena_allocator;

static void note_free(void *context, void *block) {
    if (block) ANSWER_WITH((address)block);
    object_allocator.free(context, block);
}

static void note_arena(void *context, void *arena, size_t size) {
    if ((int64_t)size == job.arena_size) ANSWER_WITH((address)arena | IS_ARENA);
    arena_allocator.free(context, arena, size);
}

/* Large blocks stay where they are, because a thread that is gone may hold malloc's lock. */
static void keep(void *context __attribute__((unused)), void *block __attribute__((unused))) {}

static void watch_frees(void) {
    struct allocator hooked;
    target.PyMem_GetAllocator(DOMAIN_OBJECT, &object_allocator);
    hooked = object_allocator;
    hooked.free = note_free;
    target.PyMem_SetAllocator(DOMAIN_OBJECT, &hooked);
    target.PyMem_GetAllocator(DOMAIN_RAW, &hooked);
    hooked.free = keep;
    target.PyMem_SetAllocator(DOMAIN_RAW, &hooked);
    target.PyObject_GetArenaAllocator(&arena_allocator);
    struct arena_allocator watching = {arena_allocator.context, arena_allocator.allocate, note_arena};
    target.PyObject_SetArenaAllocator(&watching);
}

static void note_dead_in_page(address page) {
    for (address object = page; object < page + PAGE_SIZE; object += 16) {
        const struct plan *plan = has_met(object) ? (void *)table_get(&plans, type_of(object)) : NULL;
        if (plan && (L.is_free_threaded ? !has_references(object) : !WORD(object, 0)))
            ANSWER_WITH(object - (plan->fixed_size - plan->basicsize));
    }
}

/* An extension may keep its dead objects on a free list of its own, as Cython's do. No allocator hears of those. */
static void note_dead_objects(void) {
    for (const struct mapping *each = mappings; each < mappings + job.mapping_count; each++)
        for (address page = each->start, end = is_heap(page) ? each->end : 0; page < end; page += PAGE_SIZE)
            /* The page may have gone back to the system by now. */
            if (regions[page >> REGION_BITS] && count_met(page, PAGE_SIZE)) guarded(note_dead_in_page, page);
}

static void make_cut(const struct cut *cut) {
    address none = (address)target._Py_NoneStruct;
    int (*clear)(address) = (int (*)(address))WORD(type_of(cut->holder), L.type_clear);
    if (cut->how == CUT_CLEAR && clear) clear(cut->holder);
    if (cut->how == CUT_SET_ITEM) target.PyDict_SetItem(cut->holder, cut->key, none);
    if (cut->how == CUT_SET_ATTRIBUTE)
        target.PyObject_GenericSetAttr(cut->holder, target.PyUnicode_InternFromString(cut->name), none);
    if (cut->how == CUT_SET_CELL) target.PyCell_Set(cut->holder, none);
    target.PyErr_Clear();
}

static void free_by_cutting(void) {
    const struct cut *cuts = details, *end = cuts + request.size / sizeof *cuts;
    /* One cut may free another's holder, so all are kept alive until the last is made. */
    for (const struct cut *cut = cuts; cut < end; cut++) target.Py_IncRef(cut->holder);
    watch_frees();
    collect(0);
    note_dead_objects();
    ANSWER_WITH(CUTS_MADE);
    for (const struct cut *cut = cuts; cut < end; cut++) make_cut(cut);
    for (const struct cut *cut = cuts; cut < end; cut++)
        if (cut->how == CUT_CLEAR) ANSWER_WITH(size_of(cut->holder, plan_of(cut->holder)) << CUT_TAG_BITS | IS_SIZE);
    for (const struct cut *cut = cuts; cut < end; cut++)
        if (cut->how != KEEP_ALIVE) target.Py_DecRef(cut->holder);
    if (cuts == end) return;
    /* A full collection also empties the free lists, where many of the freed objects still are. */
    collect(0);
    note_dead_objects();
}

static void spare_finalizer(address object, enum place place) {
    if (place != PLACE_FROZEN) set_finalized(object);
}

static void list_unreachable(void) {
    /* With every object marked as finalized no finalizer runs, so all that the collector finds is saved. */
    for_each_tracked_object(collector, spare_finalizer);
    address garbage = WORD(collector, L.gc_garbage);
    int64_t before = length_of(garbage);
    collect(DEBUG_SAVEALL);
    for (int64_t i = before; i < length_of(garbage); i++) ANSWER_WITH(WORD(WORD(garbage, L.list_items), 8 * i));
}

static void pymalloc_table(void) {
    /* It prints to descriptor 2, which is free, as is 1: the lowest two that a new pipe can get. */
    int ends[2];
    if (system_call(pipe2, ends, 0) || ends[1] != STANDARD_ERROR) return;
    target.PyObject_CallNoArgs(target.PySys_GetObject("_debugmallocstats"));
    system_call(close, STANDARD_ERROR);
    for (uint64_t word = 0; system_call(read, ends[0], &word, sizeof word) > 0; word = 0) ANSWER_WITH(word);
}

static void mallinfo(void) {
    struct figures { size_t words[10]; } figures = ((struct figures(*)(void))request.function)();
    for (size_t i = 0; i < COUNT(figures.words); i++) ANSWER_WITH(figures.words[i]);
}

static int64_t resident_anonymous_bytes(void) {
    int64_t total = 0;
    forget_residence();
    for (const struct mapping *each = mappings; each < mappings + job.mapping_count; each++)
        if (each->role == ROLE_ANONYMOUS || each->role == ROLE_STACK) total += resident_bytes(each->start, each->end);
    return total;
}

static void trim(void) {
    ANSWER_WITH(resident_anonymous_bytes());
    ((int (*)(size_t))request.function)(0);
    ANSWER_WITH(resident_anonymous_bytes());
}

/* For each block: how many frames, and for each its line, the length of its file's name and the characters. */
static void allocation_stacks(void) {
    INT(collector, L.gc_enabled) = 0;
    for (const address *block = details; (char *)block < (char *)details + request.size; block++) {
        address stack = ((address(*)(unsigned, address))request.function)(0, *block);
        int64_t depth = stack && stack != (address)target._Py_NoneStruct ? length_of(stack) : 0;
        ANSWER_WITH(depth);
        for (int64_t i = 0; i < depth; i++) {
            address name = tuple_item(tuple_item(stack, i), 0);
            ANSWER_WITH(target.PyLong_AsSsize_t(tuple_item(tuple_item(stack, i), 1)));
            ANSWER_WITH(length_of(name));
            for (int64_t at = 0; at < length_of(name); at++)
                ANSWER_WITH(character_at(str_data(name), str_width(name), at));
        }
    }
}

static void jemalloc_total(void) {
    int (*control)(const char *, void *, size_t *, void *, size_t) = (void *)request.function;
    size_t value = 1, size = sizeof value;
    control("epoch", NULL, NULL, &value, size);
    if (control("stats.allocated", &value, &size, NULL, 0) == 0) ANSWER_WITH(value);
}

static void tcmalloc_total(void) {
    size_t value;
    if (((int (*)(const char *, size_t *))request.function)("generic.current_allocated_bytes", &value))
        ANSWER_WITH(value);
}

static void answer(address thread) {
    restore_allocator();
    forget_other_threads(thread);
    if (L.is_free_threaded) start_world_alone(thread);
    switch (request.question) {
    case QUESTION_FREE_BY_CUTTING: return free_by_cutting();
    case QUESTION_LIST_UNREACHABLE: return list_unreachable();
    case QUESTION_PYMALLOC_TABLE: return pymalloc_table();
    case QUESTION_MALLINFO: return mallinfo();
    case QUESTION_TRIM: return trim();
    case QUESTION_ALLOCATION_STACKS: return allocation_stacks();
    case QUESTION_JEMALLOC_TOTAL: return jemalloc_total();
    case QUESTION_TCMALLOC_TOTAL: return tcmalloc_total();
    }
}

/* Returns whether the fork ended well. If leakhunt hangs up meanwhile, both end at once. */
static bool wait_for(long fork) {
    int status = 1;
    struct pollfd requests = {JOB_READER, POLLIN, 0};
    while (system_call(wait4, fork, &status, WNOHANG | __WCLONE) == 0) {
        if (poll_one(&requests, POLL_MILLISECONDS) == 0) continue;
        system_call(kill, fork, SIGKILL);
        system_call(wait4, fork, NULL, __WCLONE);
        end_clone(0);
    }
    return status == 0;
}

/* A fork does not inherit this. If leakhunt was gone before it was set, the pipe of requests shows that. */
static void end_with_helper(void) {
    struct pollfd requests = {JOB_READER, POLLIN, 0};
    system_call(prctl, PR_SET_PDEATHSIG, SIGKILL);
    if (poll_one(&requests, 0) > 0) end_clone(1);
}

void serve_experiments(address thread) {
    interpreter = WORD(thread, L.thread_interpreter);
    collector = interpreter + L.interpreter_gc;
    for (;;) {
        receive(&request, sizeof request);
        receive(details = allocate(request.size), request.size);
        set_alarm(0);
        long fork = system_call(clone, 0);
        if (fork == 0) {
            if (job.thread_state) end_with_helper(); /* a clone outlives leakhunt, and kills its fork itself */
            set_alarm(EXPERIMENT_SECONDS);
            bool answered = guarded(answer, thread);
            flush(COLUMN_ANSWER);
            end_clone(!answered);
        }
        send_outcome(fork > 0 && wait_for(fork) ? OUTCOME_COMPLETE : OUTCOME_CRASHED);
    }
}
