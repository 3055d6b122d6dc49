/* A plan for each type, made when its first instance is met: how to size its instances and name their references. */
#pragma once
#include "runtime/memory.h"
#include "texts.h"

struct plan {
    uint32_t number;
    enum form form;
    const struct recipe *recipe;
    uint64_t flags;
    int64_t fixed_size, basicsize, itemsize, dictoffset;
    traverser traverse;
    int (*is_gc)(address object);
    address (*true_sizeof)(address object, address nothing);
    bool is_leaf; /* its instances refer to nothing */
    bool is_exact_dict;
    int64_t scan_end; /* up to here, C code may keep references that it does not report */
    int64_t weaklistoffset;
    size_t field_count;
    struct field { int64_t offset; label name; } *fields;
};

extern struct table plans;
const struct plan *make_plan(address type);

static inline const struct plan *plan_for_instances(address type) {
    const struct plan *plan = (const struct plan *)table_get(&plans, type);
    return plan ? plan : make_plan(type);
}

static inline const struct plan *plan_of(address object) { return plan_for_instances(type_of(object)); }

/* Whether its type can be read, which in a core with gaps it may not. */
bool has_plan(address object);

/* A type for what holds references without being an object, such as a thread. */
uint32_t send_pseudo_type(const char *name);
uint32_t send_sized_pseudo_type(const char *prefix, uint64_t size);

/* Whether this is the place in a block at which such an object would start. */
bool starts_at(address block, int64_t offset, const struct plan *plan);

/* Whether a word that may be anything points to a live object. */
bool looks_like_object(address word);
