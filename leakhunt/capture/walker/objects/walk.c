#include "walk.h"

#include "allocators/residence.h"
#include "code.h"
#include "dicts.h"
#include "roots/frames.h"
#include "roots/greenlets.h"
#include "roots/refcounts.h"
#include "rows.h"
#include "runtime/sandbox.h"
#include "sizes.h"

#define RECENT_LIMIT 64

static struct vector waiting;

/* The object being walked. */
static struct {
    const struct plan *plan;
    int64_t size;
    struct vector expected; /* triples of an object, its label and its flags; the object is 0 once reported */
    size_t first_expected;
    struct dict_cursor entries; /* the dict entries that were sent ahead of tp_traverse */
    address recent[RECENT_LIMIT];
    size_t recent_count;
} current;

/* For the int that was sent last. Only one that is positive and has one digit, so is under 2^30, can be a limit. */
static void send_if_count(address integer) {
    bool is_count = L.minor >= 12 ? (length_of(integer) & ~4l) == 1 << 3 : length_of(integer) == 1;
    /* A snapshot without buffers is for a quick look at one instant, which needs no limits either. */
    if (is_count && job.with_buffers)
        PUT(COLUMN_INTEGERS, (object_count - 1) << 32 | FIELD(uint32_t, integer, OBJECT_HEAD + 8));
}

/* The edges sent before the open object's. A leaf met halfway through an object ends there, and so takes none. */
static uint64_t closed_edges;

static void close_object(address object, uint32_t type, int64_t size, uint32_t refcount, int flags) {
    put_object(object, type, size, refcount, flags, closed_edges = edge_count);
    current.recent_count = 0;
}

void send_pseudo_object(address identity, uint32_t type) { close_object(identity, type, 0, 0, PLACE_PSEUDO); }

/* Its count of one stands for whoever is to free it. */
void send_native_block(address block, uint32_t type, int64_t size) { close_object(block, type, size, 1, PLACE_NATIVE); }

static bool points_into_heap(address start, int64_t size) {
    for (address at = start; at + 8 <= start + size; at += 8)
        if (is_heap(WORD(at, 0))) return true;
    return false;
}

/* Looking through a longer one for pointers is left to the walk, which passes over pages that are not resident. */
#define LONGEST_BYTES_SCANNED 8192

/* A bytes object is a leaf unless it may hold a pointer. */
static bool is_leaf(address object, const struct plan *plan) {
    if (plan->form != FORM_BYTES) return plan->is_leaf;
    return plan->is_leaf && length_of(object) <= LONGEST_BYTES_SCANNED &&
           !points_into_heap(object + L.bytes_data, length_of(object));
}

void refer_to_pseudo_object(address identity, label full) { put_edge(identity, label_number(full)); }

/* For an object that has just been met, and so is on none of the collector's lists. */
static void send_or_put_off(address object) {
    if (job.has_gaps && !has_plan(object)) return (void)unreadable_objects++;
    const struct plan *plan = plan_of(object);
    /* The first object must be the root, so nothing is sent while it is open. */
    if (!is_leaf(object, plan) || !object_count) return vector_push(&waiting, object);
    int flags = PLACE_UNTRACKED | (is_immortal(object) ? IMMORTAL : 0);
    put_object(object, plan->number, size_of(object, plan), refcount_of(object), flags, closed_edges);
    if (plan->form == FORM_INT) send_if_count(object);
    if (job.with_values) send_value(object, plan->form);
}

void refer(address object, label full) {
    if (!object) return;
    put_edge(object, label_number(full));
    if (current.recent_count < RECENT_LIMIT) current.recent[current.recent_count++] = object;
    if (meet(object)) send_or_put_off(object);
}

void expect(address object, label name, int flags) {
    if (!object) return;
    vector_push(&current.expected, object);
    vector_push(&current.expected, name);
    vector_push(&current.expected, flags);
}

void scan(address start, address end, address skipped_word) {
    for (address at = start; at + 8 <= end; at += 8) {
        address word = WORD(at, 0);
        size_t i = 0;
        while (i < current.recent_count && current.recent[i] != word) i++;
        if (i < current.recent_count || at == skipped_word) continue;
        if (looks_like_object(word)) refer(word, with(unnamed(EDGE_OPAQUE), POSSIBLE));
        else if (is_heap(word) && !has_met(word)) refer_to_pseudo_object(word, with(unnamed(EDGE_OPAQUE), POSSIBLE));
    }
}

void scan_for_blocks(address start, address end) {
    for (address at = (start + 7) & ~7ul; at + 8 <= end; at += 8)
        if (is_heap(WORD(at, 0))) refer_to_pseudo_object(WORD(at, 0), with(unnamed(EDGE_OPAQUE), POSSIBLE));
}

static void scan_buffer(address start, int64_t size) { for_each_resident_span(start, start + size, scan_for_blocks); }

static bool holds_items(enum form form) {
    return form == FORM_SEQUENCE || form == FORM_LIST || form == FORM_SET || form == FORM_DEQUE ||
           form == FORM_LRU_CACHE;
}

static int visit(address object, void *unused __attribute__((unused))) {
    if (skip_dict_entry(&current.entries, object)) return 0;
    uint64_t *expected = current.expected.items;
    while (current.first_expected < current.expected.count && !expected[current.first_expected])
        current.first_expected += 3;
    for (size_t i = current.first_expected; i < current.expected.count; i += 3) {
        if (expected[i] != object) continue;
        expected[i] = 0;
        refer(object, with(expected[i + 1], expected[i + 2] & BORROWED ? SEEN : SEEN | OWNS));
        return 0;
    }
    refer(object, with(unnamed(holds_items(current.plan->form) ? EDGE_ITEM : EDGE_OPAQUE), SEEN | OWNS));
    return 0;
}

static void send_unreported(void) {
    uint64_t *expected = current.expected.items;
    for (size_t i = current.first_expected; i < current.expected.count; i += 3)
        if (expected[i + 2] & OWNS) refer(expected[i], with(expected[i + 1], OWNS));
}

/* Records may be packed, so a field can start at any byte. The first record shows which fields are references. */
static void send_records(address items, int64_t count, int64_t size) {
    typedef address unaligned __attribute__((aligned(1)));
    for (int64_t field = 0; field + 8 <= size; field++) {
        if (!looks_like_object(*(unaligned *)(items + field))) continue;
        for (int64_t i = 0; i < count; i++) {
            address word = *(unaligned *)(items + size * i + field);
            if (looks_like_object(word)) refer(word, with(unnamed(EDGE_ITEM), POSSIBLE));
        }
    }
}

/* Its length shows whether a view is of a small part of its base. */
static void send_array(address object, const struct recipe_array *array) {
    bool has_records = array->strides && holds(&array->holds_records, object);
    address items = WORD(object, array->data), shape = WORD(object, array->shape);
    int64_t count = 1, size = 0;
    for (int axis = 0; axis < INT(object, array->rank); axis++) {
        int64_t stride = has_records ? NUMBER(WORD(object, array->strides), 8 * axis) : 0;
        count *= NUMBER(shape, 8 * axis);
        size = axis ? LEAST(size, stride) : stride;
    }
    PUT(COLUMN_BOUNDS, object, count, -1);
    if (!holds(&array->is_owned, object)) return;
    if (has_records && count) send_records(items, count, size);
    if (!holds(&array->holds_objects, object)) return;
    for (int64_t i = 0; i < count; i++) refer(WORD(items, 8 * i), with(unnamed(EDGE_ITEM), OWNS));
}

static void send_module(address module) {
    address namespace = WORD(module, L.module_dict);
    PUT(COLUMN_MODULES, module, send_name(dict_lookup(namespace, "__name__")),
        send_name(dict_lookup(namespace, "__file__")));
}

static void send_class(address type) {
    plan_for_instances(type);
    bool is_heap_type = has_flag(type, FLAG_HEAP_TYPE);
    /* From 3.12 a built-in type has an index here, not a dict. */
    if (looks_like_object(WORD(type, L.type_subclasses)))
        expect(WORD(type, L.type_subclasses), spelled(EDGE_ATTRIBUTE, "__subclasses__"), OWNS);
    if (!is_heap_type) return;
    expect(WORD(type, L.heap_type_name), spelled(EDGE_ATTRIBUTE, "__name__"), OWNS);
    expect(WORD(type, L.heap_type_qualname), spelled(EDGE_ATTRIBUTE, "__qualname__"), OWNS);
    expect(WORD(type, L.heap_type_slots), spelled(EDGE_ATTRIBUTE, "__slots__"), OWNS);
    send_shared_keys(WORD(type, L.heap_type_keys));
}

/* With a limit, the dict's values are links, and the cache's list has a reference of its own to each. */
static void send_lru_cache(address cache) {
    address entries = WORD(cache, L.lru_cache);
    PUT(COLUMN_BOUNDS, cache, NUMBER(entries, L.dict_used), NUMBER(cache, L.lru_maxsize));
    if (NUMBER(cache, L.lru_maxsize) <= 0) return;
    struct dict_cursor cursor = dict_entries(entries);
    for (address key, link; next_dict_entry(&cursor, &key, &link);) refer(link, with(unnamed(EDGE_OPAQUE), OWNS));
}

static void describe_by_form(address object, const struct plan *plan) {
    switch (plan->form) {
    case FORM_BYTES: scan_buffer(object + L.bytes_data, length_of(object)); break;
    case FORM_BYTEARRAY: scan_buffer(WORD(object, L.bytearray_data), length_of(object)); break;
    case FORM_DICT: case FORM_ORDERED_DICT: current.entries = send_dict_entries(object); break;
    case FORM_DEQUE:
        if (NUMBER(object, L.deque_maxlen) >= 0)
            PUT(COLUMN_BOUNDS, object, length_of(object), NUMBER(object, L.deque_maxlen));
        break;
    case FORM_LRU_CACHE: send_lru_cache(object); break;
    case FORM_TYPE: send_class(object); break;
    case FORM_CODE: send_code(object); break;
    case FORM_FUNCTION: send_captured_variables(object); break;
    case FORM_FRAME: case FORM_GENERATOR: expect_frame_contents(frame_inside(object, plan->form)); break;
    case FORM_MODULE: send_module(object); break;
    case FORM_WEAKREF:
        if (looks_like_object(WORD(object, OBJECT_HEAD))) refer(WORD(object, OBJECT_HEAD), unnamed(EDGE_WEAK));
        break;
    default: if (plan->recipe && plan->recipe->array.data) send_array(object, &plan->recipe->array);
    }
}

static void send_edges(address object) {
    const struct plan *plan = current.plan = plan_of(object);
    current.size = size_of(object, plan);
    current.expected.count = current.first_expected = 0;
    current.entries = (struct dict_cursor){0};

    if (job.with_values) send_value(object, plan->form);
    describe_by_form(object, plan);
    if (plan->is_exact_dict) return; /* its entries are all that it has */
    int64_t scan_start = plan->form == FORM_PLAIN ? describe_if_suspended_greenlet(object) : OBJECT_HEAD;
    for (size_t i = 0; i < plan->field_count; i++)
        expect(WORD(object, plan->fields[i].offset), plan->fields[i].name, OWNS);
    expect_attributes(object, plan);
    /* An lru_cache reports the references of its links, even those to their class. */
    if (plan->flags & FLAG_HEAP_TYPE && (plan->form != FORM_OPAQUE || plan->traverse))
        expect(type_of(object), unnamed(EDGE_CLASS), OWNS);

    if (plan->traverse && (!plan->is_gc || plan->is_gc(object))) plan->traverse(object, visit, NULL);
    send_unreported();
    int64_t scan_end =
        plan->form == FORM_TYPE && has_flag(object, FLAG_HEAP_TYPE) ? L.sizeof_heap_type : plan->scan_end;
    if (scan_end > scan_start) scan(object + scan_start, object + scan_end, object + plan->weaklistoffset);
}

static void walk_one(address object, enum place place) {
    current.plan = NULL;
    current.size = 0;
    if (!guarded(send_edges, object)) unreadable_objects++;
    if (!current.plan) return;
    int flags = place | (is_immortal(object) ? IMMORTAL : 0) | (current.plan->flags & FLAG_GC ? OF_GC_TYPE : 0);
    if (place != PLACE_UNTRACKED && is_finalized(object)) flags |= FINALIZED;
    close_object(object, current.plan->number, current.size, refcount_of(object), flags);
    if (current.plan->form == FORM_INT) send_if_count(object);
}

void walk_waiting_objects(void) {
    while (waiting.count) walk_one(waiting.items[--waiting.count], PLACE_UNTRACKED);
}

void walk(address object, enum place place) {
    walk_one(object, place);
    walk_waiting_objects();
}
