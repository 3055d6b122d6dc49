/* Reading CPython's basic objects. The constants here are the same in every supported release. */
#pragma once
#include "runtime/job.h"

#define OBJECT_HEAD (L.sizeof_object)
#define GC_HEAD (L.sizeof_gc_head)
enum { GC_FLAG_BITS = 3, GC_FLAGS_FIELD = -8, GC_FINALIZED = 1 };
enum { FLAG_HEAP_TYPE = 1 << 9, FLAG_READY = 1 << 12, FLAG_GC = 1 << 14 };
enum { FLAG_STR_SUBCLASS = 1 << 28, FLAG_DICT_SUBCLASS = 1 << 29 };
#define FLAG_TYPE_SUBCLASS (1ul << 31)

typedef int (*visitor)(address object, void *argument);
typedef int (*traverser)(address object, visitor visit, void *argument);

static inline address type_of(address object) { return WORD(object, L.object_type); }
static inline bool has_flag(address type, uint64_t flag) { return WORD(type, L.type_flags) & flag; }
static inline int64_t length_of(address object) { return NUMBER(object, OBJECT_HEAD); }
static inline address tuple_item(address tuple, int64_t index) { return WORD(tuple, L.tuple_items + 8 * index); }
static inline bool is_str(address object) { return object && has_flag(type_of(object), FLAG_STR_SUBCLASS); }
static inline bool is_dict(address object) { return object && has_flag(type_of(object), FLAG_DICT_SUBCLASS); }
static inline bool str_is(address str, int64_t mask) { return INT(str, L.str_state) & mask; }

static inline bool is_immortal(address object) {
    return L.is_free_threaded ? FIELD(uint32_t, object, L.object_local_count) == UINT32_MAX
                              : L.minor >= 12 && INT(object, 0) < 0;
}

/* The links of the collector's lists, which are in the head before an object. */
enum { NEXT = 0, PREVIOUS = 8 };
static inline address neighbour(address head, int direction) { return WORD(head, direction) & ~GC_FLAG_BITS; }

/* A free-threaded build has the collector's flags in the object's own header, and the others in the links before it. */
static inline bool has_gc_bit(address object, int64_t bit) { return BYTE(object, L.object_gc_bits) & bit; }

static inline bool is_finalized(address tracked) {
    return L.is_free_threaded ? has_gc_bit(tracked, L.bit_finalized) : WORD(tracked, GC_FLAGS_FIELD) & GC_FINALIZED;
}

static inline void set_finalized(address tracked) {
    if (L.is_free_threaded) BYTE(tracked, L.object_gc_bits) |= L.bit_finalized;
    else WORD(tracked, GC_FLAGS_FIELD) |= GC_FINALIZED;
}

static inline int str_width(address str) {
    return (INT(str, L.str_state) & L.str_mask_kind) >> __builtin_ctzl(L.str_mask_kind);
}

static inline address str_data(address str) {
    if (!str_is(str, L.str_mask_compact)) return WORD(str, L.str_data);
    return str + (str_is(str, L.str_mask_ascii) ? L.sizeof_ascii : L.sizeof_compact);
}

static inline uint32_t character_at(address data, int width, int64_t index) {
    return width == 1   ? BYTE(data, index)
           : width == 2 ? FIELD(uint16_t, data, 2 * index)
                        : FIELD(uint32_t, data, 4 * index);
}

static inline bool str_equals(address str, const char *text) {
    return str_is(str, L.str_mask_ascii) && (size_t)length_of(str) == text_length(text) &&
           same_text((const char *)str_data(str), text);
}

static inline int64_t digit_count(address integer) {
    int64_t size = length_of(integer);
    return L.minor >= 12 ? size >> 3 : size < 0 ? -size : size;
}
