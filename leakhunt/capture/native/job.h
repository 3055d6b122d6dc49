/* What leakhunt sends the clone once it has found it. job.py writes this. */
#pragma once
#include "layout.h"
#include "system.h"

/* How the walk treats a type and its subclasses, beyond calling tp_traverse. */
enum form {
    FORM_PLAIN, FORM_OPAQUE, FORM_STR, FORM_BYTES, FORM_INT, FORM_BYTEARRAY, FORM_SEQUENCE, FORM_LIST, FORM_SET,
    FORM_DEQUE, FORM_LRU_CACHE, FORM_DICT, FORM_TYPE, FORM_CODE, FORM_FUNCTION, FORM_FRAME, FORM_GENERATOR,
    FORM_MODULE, FORM_WEAKREF,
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
    int64_t array_data, array_rank, array_shape; /* an array of objects; array_data is 0 without one */
    struct recipe_condition array_conditions[2];
};

struct mapping {
    address start, end;
};

struct job {
    struct layout layout;
    int64_t with_values;
    int64_t recipe_count; /* the recipes follow, */
    int64_t mapping_count; /* then the readable mappings, in order of address, */
    int64_t shared_count; /* and then those that are shared and writable */
};

extern struct job job;
extern struct recipe *recipes;
extern struct mapping *mappings;
#define L (job.layout)
