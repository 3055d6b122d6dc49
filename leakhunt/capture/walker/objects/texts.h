/* Every piece of text that leaves the clone passes through here, so this is where secrets are kept in.
 *
 * A name is sent because code, a type or a module bears it. The name on an edge is sent only if it is one of those.
 */
#pragma once
#include "cpython.h"
#include "runtime/memory.h"

/* A label packs an edge's kind, its flags and the address of its name. */
typedef uint64_t label;
#define NAME_IS_C_STRING (1ul << ADDRESS_BITS)
#define NAME_MASK (NAME_IS_C_STRING - 1)
#define FLAGS_SHIFT (ADDRESS_BITS + 1)
#define KIND_SHIFT (FLAGS_SHIFT + 3)

static inline label unnamed(enum edge_kind kind) { return (label)kind << KIND_SHIFT; }
static inline label named(enum edge_kind kind, address str) { return unnamed(kind) | str; }
static inline label with(label plain, int flags) { return plain | (label)flags << FLAGS_SHIFT; }
static inline label spelled(enum edge_kind kind, const char *name) {
    return *name ? unnamed(kind) | NAME_IS_C_STRING | (address)name : unnamed(kind);
}

/* Both have each label's number plus one. */
extern struct table named_labels;
extern uint32_t unnamed_labels[256];
uint32_t add_label(label full);

static inline uint32_t label_number(label full) {
    uint32_t known = full & NAME_MASK ? table_get(&named_labels, full) : unnamed_labels[full >> FLAGS_SHIFT];
    return known ? known - 1 : add_label(full);
}

void send_labels(void);

int64_t send_name(address str); /* NO_TEXT for anything but a str */
int64_t send_c_string(const char *text);
int64_t send_byte_count(const char *prefix, uint64_t count);
void send_value(address object, enum form form);
