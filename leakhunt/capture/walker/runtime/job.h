/* What leakhunt sends the clone once it has found it. job.py writes this. */
#pragma once
#include "layout.h"
#include "system.h"

/* How the walk treats a type and its subclasses, beyond calling tp_traverse. */
enum form {
    FORM_PLAIN, FORM_OPAQUE, FORM_STR, FORM_BYTES, FORM_INT, FORM_BYTEARRAY, FORM_SEQUENCE, FORM_LIST, FORM_SET,
    FORM_DEQUE, FORM_LRU_CACHE, FORM_DICT, FORM_TYPE, FORM_CODE, FORM_FUNCTION, FORM_FRAME, FORM_GENERATOR,
    FORM_MODULE, FORM_WEAKREF, FORM_ORDERED_DICT,
};

struct recipe_field {
    int64_t offset, kind;
    char name[32];
};

/* Holds when `byte & mask == value`. The byte is at `offset` of the object, or of what its `pointer` points to. */
struct recipe_condition {
    int64_t pointer, offset, mask, value;
};

struct recipe {
    char type_name[64];
    int64_t form;
    int64_t has_true_sizeof;
    struct recipe_field fields[8]; /* ends at the first with offset 0 */
    struct { /* `data` is 0 without one */
        int64_t data, rank, shape;
        struct recipe_condition is_owned, holds_objects;
    } array;
};

static inline bool holds(const struct recipe_condition *condition, address object) {
    address base = condition->pointer ? WORD(object, condition->pointer) : object;
    return (BYTE(base, condition->offset) & condition->mask) == condition->value;
}

/* The last three are the static data of some executable or library. */
enum role { ROLE_OTHER, ROLE_ANONYMOUS, ROLE_STACK, ROLE_DATA, ROLE_INTERPRETER_DATA, ROLE_LIBC_DATA };

struct mapping {
    address start, end;
    int64_t role;
    address live_from; /* in a stack that a thread is using, where its live part starts */
};

struct job {
    struct layout layout;
    int64_t with_values, with_buffers, stays_for_experiments;
    int64_t pool_size, arena_size, has_glibc_malloc;
    address heap_start, heap_end; /* what brk() has added */
    address lowest_heap, highest_heap;
    int64_t recipe_count; /* the recipes follow, */
    int64_t mapping_count; /* then the readable mappings, in order of address, */
    int64_t shared_count; /* then those that are shared and writable, */
    int64_t register_count; /* and then the registers of the waiting threads */
};

extern struct job job;
extern struct recipe *recipes;
extern struct mapping *mappings;
extern address *registers;
#define L (job.layout)
