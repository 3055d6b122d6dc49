/* Records when each collectable object of a program is born and how it ends, so that the run can be replayed under
 * other thresholds. collector_site.py loads it, and collector_trace.py reads what it writes.
 *
 * The trace must not depend on the setting that it was made under, so the recorder takes over the collector:
 *   - It keeps lists, dicts, tuples and bound methods off their free lists, which the replay models instead.
 *   - It pins count 0. A rise between two calls of the allocator then marks the first block as a collectable object.
 *   - It starts frequent collections of its own, probes, which bracket the moment at which an object became garbage.
 * All of it runs under the GIL.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "collector_blocks.h"
#include "collector_python.h"
#include "protocol.h"

/* A probe is due after this many more objects. One probe in four takes in the middle generation, and it takes in the
 * old one too once the heap has grown by an eighth, which keeps the cost of probing in proportion to the growth. */
enum { PROBE_INTERVAL = 250, PROBES_PER_MIDDLE = 4, HEAP_PER_FULL_PROBE = 8 };
enum { LONGEST_TRANSIENT = 8 }; /* the most births in a row that are taken back out of the trace as temporaries */
enum { THRESHOLD = 1000 }; /* of every generation; any will do, since the counts are pinned against it */

static struct trace {
    struct trace_header header;
    struct event events[];
} *trace; /* a shared file, so that it outlasts a program that is killed */

/* Where this interpreter keeps its collector. */
static struct {
    struct link *generations[3];
    int *thresholds[3], *counts[3], *enabled, *collecting;
    int defaults[3];
} collector;
static struct collector_layout layout;
static struct allocator memory_allocator, object_allocator;
static bool recording, breaker_is_awaited, probe_is_due;
static uint32_t capacity, longest, described, collection;
static void *newest; /* the last object block, while it is not known whether it is collectable */
static int64_t alive, growth, growth_since_full, probes;
static uint64_t garbage_bytes; /* freed by this collection, and not yet charged to an object */

/* Free lists. A type keeps only its exact instances, so each dying one is passed off as an instance of a copy. */

static struct twin {
    struct type *type, copy;
} list, dict, tuple;

static void note_tracking(struct object *object);

static void deallocate(struct twin *twin, struct object *object) {
    if (recording && object->type == twin->type) {
        note_tracking(object);
        object->type = &twin->copy;
    }
    twin->copy.dealloc(object);
}

static void deallocate_list(struct object *object) { deallocate(&list, object); }
static void deallocate_dict(struct object *object) { deallocate(&dict, object); }
static void deallocate_tuple(struct object *object) { deallocate(&tuple, object); }

static void (*real_deallocate_method)(struct object *);

/* A method's free list takes any type, so the method is fetched back from it and freed. */
static void deallocate_method(struct object *object) {
    real_deallocate_method(object);
    if (!recording || !blocks_find((struct link *)object - 1)) return;
    void *blank = PyMethod_New(&_Py_NoneStruct, &_Py_NoneStruct); /* None is immortal wherever this runs */
    PyObject_GC_UnTrack(blank);
    PyObject_GC_Del(blank);
}

static void make_twin(struct twin *twin, struct type *type, void (*dealloc)(struct object *)) {
    twin->type = type;
    memcpy(&twin->copy, type, layout.sizeof_type);
    type->dealloc = dealloc;
}

static bool is_a(const struct twin *twin, const struct object *object) {
    return object->type == twin->type || object->type == &twin->copy;
}

static uint8_t free_list_of(const struct link *block) {
    const struct object *object = (const struct object *)(block + 1);
    if (is_a(&tuple, object)) return object->length <= LONGEST_TUPLE ? object->length : NO_FREE_LIST;
    if (object->type == &PyMethod_Type && layout.reuses_methods) return METHODS;
    return is_a(&list, object) ? LISTS : is_a(&dict, object) ? DICTS : NO_FREE_LIST;
}

/* The trace. */

static void stop(void) {
    if (!recording) return;
    recording = false;
    for (int generation = 0; generation < 3; generation++) {
        *collector.thresholds[generation] = collector.defaults[generation];
        *collector.counts[generation] = 0;
    }
    blocks_destroy();
}

static void cut_short(void) {
    trace->header.is_cut_short = true;
    stop();
}

static int at_eval_breaker(void *unused __attribute__((unused))) {
    breaker_is_awaited = false;
    if (recording && *collector.enabled) trace->events[trace->header.length - 1].flags |= MAY_COLLECT;
    return 0;
}

/* The file has room for the few events that can come before the next call of the allocator looks at its length. */
static uint32_t append(uint8_t what, uint8_t which, uint64_t amount) {
    trace->events[trace->header.length] = (struct event){.what = what, .which = which, .amount = amount};
    if (trace->header.length > longest) longest = trace->header.length;
    return trace->header.length++;
}

/* An object is still blank when it is allocated, so its type is read later: at a probe, or when it goes. */
static void describe(struct event *birth) {
    if (birth->flags & DESCRIBED) return;
    birth->flags |= DESCRIBED;
    birth->which = free_list_of((struct link *)birth->amount);
}

static void set_tracking(struct event *birth, const struct link *link) {
    birth->flags = link->next ? birth->flags & ~UNTRACKED : birth->flags | UNTRACKED;
}

static void note_tracking(struct object *object) {
    struct link *link = (struct link *)object - 1;
    struct block *block = blocks_find(link);
    if (block && block->birth) set_tracking(&trace->events[block->birth], link);
}

static void note_birth(void *address) {
    struct block *block = blocks_find(address);
    block->birth = append(BIRTH, 0, (uintptr_t)address);
    trace->header.allocations++;
    alive++, growth++;
    if (!*collector.enabled) trace->header.was_disabled = true;
    else if (!layout.waits_for_eval_breaker) trace->events[block->birth].flags |= MAY_COLLECT;
}

static void note_death(const struct block *block) {
    struct event *birth = &trace->events[block->birth];
    describe(birth);
    alive--;
    if (collection) {
        birth->flags |= GARBAGE;
        birth->ended = collection;
        birth->amount = garbage_bytes; /* what an object owns is freed just before it */
        garbage_bytes = 0;
        return;
    }
    if (growth) growth--;
    uint8_t which = free_list_of(block->address);
    bool is_last_event = block->birth == trace->header.length - 1;
    if (is_last_event && longest - block->birth < LONGEST_TRANSIENT && which == birth->which) {
        /* Most objects are temporaries, whose birth and death cancel out. */
        birth[-1].flags |= birth->flags & MAY_COLLECT;
        trace->header.length--;
    } else {
        longest = 0;
        birth->ended = append(FREE, which, 0);
    }
}

/* The collector. */

static int pinned_count(void) { return probe_is_due ? THRESHOLD + 2 : 1; }

static void pin_counts(void) {
    if (!recording || *collector.collecting) return;
    probe_is_due = probe_is_due || growth >= PROBE_INTERVAL;
    *collector.counts[0] = pinned_count();
    *collector.counts[1] = (probes + 1) % PROBES_PER_MIDDLE ? 0 : THRESHOLD + 1;
    *collector.counts[2] = 0;
}

/* Decides what the newest block was. A collectable object that is being freed has just taken one from the count. */
static void settle(bool frees_collectable) {
    if (!recording) return;
    if (newest && *collector.counts[0] + frees_collectable > pinned_count()) note_birth(newest);
    newest = NULL;
    if (trace->header.length >= capacity && !collection) cut_short();
}

static uint64_t cpu_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

static void begin_collection(int generation) {
    bool is_probe = probe_is_due && *collector.enabled && generation < 2;
    growth_since_full += growth;
    if (is_probe && generation == 1 && growth_since_full > alive / HEAP_PER_FULL_PROBE) {
        /* A real full collection would also empty the free lists of frames, contexts and the like. */
        links_move_all(collector.generations[2], collector.generations[1]);
        generation = 2;
    }
    if (generation == 2) growth_since_full = 0;
    probes += is_probe;
    garbage_bytes = 0;
    collection = append(is_probe ? PROBE : COLLECT, generation, cpu_nanoseconds());
}

static void end_collection(void) {
    trace->events[collection].amount = cpu_nanoseconds() - trace->events[collection].amount;
    /* Through 3.11 the object whose allocation began the collection is still blank, and must wait for the next. */
    uint32_t end = collection - !layout.waits_for_eval_breaker;
    for (; described < end; described++) {
        struct event *birth = &trace->events[described];
        if (birth->what != BIRTH || birth->ended) continue;
        describe(birth);
        if (birth->which) set_tracking(birth, (struct link *)birth->amount);
    }
    collection = growth = probe_is_due = 0;
}

static void *on_collection(void *self __attribute__((unused)), void *const *arguments, ssize_t count) {
    settle(false);
    if (recording && count == 2) {
        if (!strcmp(PyUnicode_AsUTF8(arguments[0]), "start"))
            begin_collection(PyLong_AsLong(PyDict_GetItemString(arguments[1], "generation")));
        else if (collection)
            end_collection();
    }
    return Py_BuildValue("");
}

/* The allocator. */

static void *allocated(struct allocator *inner, void *address, size_t size) {
    settle(false);
    if (!recording || !address) return address;
    if (!blocks_add((struct block){.address = address, .size = size < UINT32_MAX ? size : UINT32_MAX})) {
        cut_short();
    } else if (!*collector.collecting) {
        pin_counts();
        if (inner != &object_allocator || size < sizeof(struct link) + 2 * sizeof(void *)) return address;
        newest = address;
        if (layout.waits_for_eval_breaker && !breaker_is_awaited)
            breaker_is_awaited = !_PyEval_AddPendingCall(PyInterpreterState_Get(), at_eval_breaker, NULL, 0);
    }
    return address;
}

static void *on_malloc(void *context, size_t size) {
    struct allocator *inner = context;
    return allocated(inner, inner->malloc(inner->context, size), size);
}

static void *on_calloc(void *context, size_t count, size_t size) {
    struct allocator *inner = context;
    return allocated(inner, inner->calloc(inner->context, count, size), count * size);
}

static void *on_realloc(void *context, void *old, size_t size) {
    struct allocator *inner = context;
    settle(false);
    pin_counts();
    struct block *block = recording && old ? blocks_find(old) : NULL;
    uint32_t birth = block ? block->birth : 0;
    if (birth) describe(&trace->events[birth]); /* a tuple that is resized was born on another free list */
    void *address = inner->realloc(inner->context, old, size);
    if (!recording || !address) return address;
    if (block) blocks_remove(block);
    if (birth) trace->events[birth].amount = (uintptr_t)address;
    if (!blocks_add((struct block){address, size < UINT32_MAX ? size : UINT32_MAX, birth})) cut_short();
    return address;
}

static void on_free(void *context, void *address) {
    struct allocator *inner = context;
    struct block *block = recording && address ? blocks_find(address) : NULL;
    settle(block && block->birth);
    if (recording && block) {
        garbage_bytes += block->size;
        if (block->birth) note_death(block);
        blocks_remove(block);
    }
    pin_counts();
    inner->free(inner->context, address);
}

static void hook(int domain, struct allocator *inner) {
    PyMem_GetAllocator(domain, inner);
    PyMem_SetAllocator(domain, &(struct allocator){inner, on_malloc, on_calloc, on_realloc, on_free});
}

static void find_collector(void) {
    void *state = PyInterpreterState_Get();
    for (int generation = 0; generation < 3; generation++) {
        collector.generations[generation] = state + layout.generations[generation];
        collector.thresholds[generation] = state + layout.thresholds[generation];
        collector.counts[generation] = state + layout.counts[generation];
        collector.defaults[generation] = *collector.thresholds[generation];
    }
    collector.enabled = state + layout.enabled;
    collector.collecting = state + layout.collecting;
}

/* What collector_site.py calls. */

void *recorder_callback(void) {
    static struct method method = {"leakhunt", on_collection, METH_FASTCALL, NULL};
    return PyCFunction_NewEx(&method, NULL, NULL);
}

bool recorder_start(const char *path, uint32_t limit, const struct collector_layout *found) {
    size_t size = sizeof *trace + (limit + (size_t)16) * sizeof *trace->events;
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return false;
    /* Reserved now, since a write to a mapping on a full disk would kill the program. */
    trace = posix_fallocate(file, 0, size) ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (trace == MAP_FAILED || (size_t)found->sizeof_type > sizeof(struct type) || !blocks_create()) return false;

    layout = *found;
    find_collector();
    capacity = limit;
    append(COLLECT, 2, 0); /* the one that the caller has just made; no birth then has the number 0 */
    for (int generation = 0; generation < 3; generation++) *collector.thresholds[generation] = THRESHOLD;
    make_twin(&list, &PyList_Type, deallocate_list);
    make_twin(&dict, &PyDict_Type, deallocate_dict);
    make_twin(&tuple, &PyTuple_Type, deallocate_tuple);
    real_deallocate_method = PyMethod_Type.dealloc;
    if (layout.reuses_methods) PyMethod_Type.dealloc = deallocate_method;
    hook(PYMEM_DOMAIN_MEM, &memory_allocator);
    hook(PYMEM_DOMAIN_OBJ, &object_allocator);
    pthread_atfork(NULL, NULL, stop);
    return recording = true;
}

void recorder_note_freeze(void) {
    settle(false);
    if (recording && !collection) append(FREEZE, 0, 0);
}

void recorder_stop(void) { stop(); }
