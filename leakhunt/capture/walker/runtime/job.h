/* What leakhunt sends the walker once its clone or copy is ready. job.py writes this. */
#pragma once
#include "layout.h"
#include "system.h"

/* Holds when `byte & mask == value`. The byte is at `offset` of the object, or of what its `pointer` points to. */
static inline bool holds(const struct recipe_condition *condition, address object) {
    address base = condition->pointer ? WORD(object, condition->pointer) : object;
    return (BYTE(base, condition->offset) & condition->mask) == condition->value;
}

extern struct layout layout;
extern struct job job;
extern struct recipe *recipes;
extern struct mapping *mappings;
extern address *registers;
#define L layout
