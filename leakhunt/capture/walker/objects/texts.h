/* Every piece of text that leaves the clone passes through here, so this is where secrets are kept in.
 *
 * A name is sent because code, a type or a module bears it. The name on an edge is sent only if it is one of those.
 */
#pragma once
#include "cpython.h"

#define NO_TEXT (-1)

/* The same as in heap/labels.py. */
enum edge_kind {
    EDGE_OPAQUE, EDGE_ITEM, EDGE_KEY, EDGE_VALUE, EDGE_ATTRIBUTE, EDGE_NAMESPACE, EDGE_CLASS, EDGE_CODE, EDGE_LOCAL,
    EDGE_CELL, EDGE_DEFAULT, EDGE_CONTENTS, EDGE_FRAME, EDGE_MODULE, EDGE_ROOT, EDGE_INTERNED, EDGE_WEAK, EDGE_STATIC,
};
enum edge_flags { SEEN = 1, OWNS = 2, POSSIBLE = 4 };

/* A label packs an edge's kind, its flags and the address of its name. */
typedef uint64_t label;
#define FLAGS_SHIFT 48
#define KIND_SHIFT 51
#define NAME_IS_C_STRING (1ul << 47)
#define NAME_MASK (NAME_IS_C_STRING - 1)

static inline label unnamed(enum edge_kind kind) { return (label)kind << KIND_SHIFT; }
static inline label named(enum edge_kind kind, address str) { return unnamed(kind) | str; }
static inline label with(label plain, int flags) { return plain | (label)flags << FLAGS_SHIFT; }
static inline label spelled(enum edge_kind kind, const char *name) {
    return *name ? unnamed(kind) | NAME_IS_C_STRING | (address)name : unnamed(kind);
}

uint32_t label_number(label full);
void send_labels(void);

int64_t send_name(address str); /* NO_TEXT for anything but a str */
int64_t send_c_string(const char *text);
int64_t send_byte_count(const char *prefix, uint64_t count);
void send_value(address object, enum form form);
