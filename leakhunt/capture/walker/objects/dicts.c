#include "dicts.h"

#include "sizes.h"
#include "walk.h"

enum { KEYS_GENERAL = 0, VALUES_CAPACITY = 0, SMALLEST_INTERNED_TABLE = 500, STATIC_REFCOUNT = 900000000 };

address interned_table;

static inline int64_t index_bytes(address keys) {
    if (L.minor >= 11) return 1l << BYTE(keys, L.keys_log2_index_bytes);
    int64_t size = NUMBER(keys, L.keys_size);
    return size * (size <= 0xff ? 1 : size <= 0xffff ? 2 : size <= 0xffffffff ? 4 : 8);
}

/* An entry is a hash, a key and a value, but from 3.11 a table of strings leaves the hash out. */
static int64_t entry_size(address keys) { return L.minor < 11 || BYTE(keys, L.keys_kind) == KEYS_GENERAL ? 24 : 16; }

static int64_t entry_capacity(address keys) {
    return (L.minor >= 11 ? 1l << BYTE(keys, L.keys_log2_size) : NUMBER(keys, L.keys_size)) * 2 / 3;
}

static inline struct dict_cursor cursor_over(address keys, address values) {
    int64_t stride = entry_size(keys);
    return (struct dict_cursor){
        .entries = keys + L.keys_indices + index_bytes(keys) + stride - 16,
        .values = values ? values + L.values_items : 0,
        .stride = stride,
        .count = NUMBER(keys, L.keys_count),
    };
}

static address key_at(const struct dict_cursor *cursor) {
    return WORD(cursor->entries, cursor->index * cursor->stride);
}

/* Moves on to an entry in use, and returns its value, or 0 at the end. */
static inline address seek_value(struct dict_cursor *cursor) {
    for (; cursor->index < cursor->count; cursor->index++) {
        address value = cursor->values ? WORD(cursor->values, 8 * cursor->index)
                                       : WORD(cursor->entries, cursor->index * cursor->stride + 8);
        if (value) return value;
    }
    return 0;
}

inline bool next_dict_entry(struct dict_cursor *cursor, address *key, address *value) {
    if (!(*value = seek_value(cursor))) return false;
    *key = key_at(cursor);
    cursor->index++;
    return true;
}

/* Values that were made for fewer keys than the class has by now end before the keys do. */
static inline struct dict_cursor cursor_over_values(address keys, address values) {
    struct dict_cursor cursor = cursor_over(keys, values);
    if (values && L.minor >= 13 && BYTE(values, VALUES_CAPACITY) < cursor.count)
        cursor.count = BYTE(values, VALUES_CAPACITY);
    return cursor;
}

inline struct dict_cursor dict_entries(address dict) {
    return cursor_over_values(WORD(dict, L.dict_keys), WORD(dict, L.dict_values));
}

address dict_lookup(address dict, const char *name) {
    if (!is_dict(dict)) return 0;
    struct dict_cursor cursor = dict_entries(dict);
    for (address key, value; next_dict_entry(&cursor, &key, &value);)
        if (is_str(key) && str_equals(key, name)) return value;
    return 0;
}

void notice_interned_table(address object) {
    if (interned_table || !is_dict(object) || NUMBER(object, L.dict_used) < SMALLEST_INTERNED_TABLE) return;
    struct dict_cursor cursor = dict_entries(object);
    address key, value;
    if (next_dict_entry(&cursor, &key, &value) && key == value && is_str(key)) interned_table = object;
}

static int count_visit(address object __attribute__((unused)), void *count) {
    ++*(int64_t *)count;
    return 0;
}

/* Only an interned string can be a name in code, and leaving the others out keeps the labels few. */
static inline label by_key(enum edge_kind kind, address key) {
    if (!is_str(key)) return unnamed(kind);
    /* On 3.11 the interpreter's own names are static instead, with a count that is meant never to run out. */
    bool is_static = L.minor == 11 && INT(key, 0) > STATIC_REFCOUNT;
    return is_static || str_is(key, L.str_mask_interned) ? named(kind, key) : unnamed(kind);
}

struct dict_cursor send_dict_entries(address dict) {
    /* A dict reports values and keys, or only values, or nothing where its instance reports them. Ask it which. */
    int64_t reported = 0;
    ((traverser)WORD((address)target.PyDict_Type, L.type_traverse))(dict, count_visit, &reported);
    if (!reported) return (struct dict_cursor){0};
    struct dict_cursor first = dict_entries(dict), cursor = first;
    first.reports_keys = reported > NUMBER(dict, L.dict_used);
    label to_key = with(unnamed(EDGE_KEY), (first.reports_keys ? SEEN : 0) | (first.values ? 0 : OWNS));
    for (address key, value; next_dict_entry(&cursor, &key, &value);) {
        if (dict == interned_table) {
            refer(value, with(unnamed(EDGE_INTERNED), SEEN));
        } else {
            refer(value, with(by_key(EDGE_VALUE, key), SEEN | OWNS));
            refer(key, to_key);
        }
    }
    return first;
}

bool skip_dict_entry(struct dict_cursor *cursor, address object) {
    address value = seek_value(cursor);
    if (!value || object != (cursor->at_key ? key_at(cursor) : value)) return false;
    cursor->at_key = cursor->reports_keys && !cursor->at_key;
    cursor->index += !cursor->at_key;
    return true;
}

void send_shared_keys(address keys) {
    if (!keys) return;
    for (struct dict_cursor cursor = cursor_over(keys, 0); cursor.index < cursor.count; cursor.index++)
        refer(key_at(&cursor), with(unnamed(EDGE_OPAQUE), OWNS));
}

/* On 3.12 one word is either the dict or, with its low bit set, the byte before the values. */
static address managed_dict(address object) {
    return WORD(object, L.managed_dict) & 1 ? 0 : WORD(object, L.managed_dict);
}

address attribute_values(address object, const struct plan *plan) {
    if (L.minor >= 13) return plan->flags & L.flag_inline_values ? object + plan->basicsize : 0;
    if (!(plan->flags & L.flag_managed_dict)) return 0;
    if (L.minor == 11) return WORD(object, L.managed_values);
    return WORD(object, L.managed_dict) & 1 ? WORD(object, L.managed_dict) + 1 : 0;
}

static address plain_dict(address object, const struct plan *plan) {
    if (plan->dictoffset >= 0) return plan->dictoffset ? WORD(object, plan->dictoffset) : 0;
    /* A negative offset counts from the end of an object of variable size. */
    int64_t items = plan->form == FORM_INT ? digit_count(object) : length_of(object);
    return WORD(object, ((plan->basicsize + items * plan->itemsize + 7) & ~7l) + plan->dictoffset);
}

void expect_attributes(address object, const struct plan *plan) {
    address values = attribute_values(object, plan);
    bool is_inline = values && (L.minor < 13 || BYTE(values, L.values_valid));
    struct dict_cursor cursor = {0};
    if (is_inline) cursor = cursor_over_values(WORD(type_of(object), L.heap_type_keys), values);
    for (address key, value; next_dict_entry(&cursor, &key, &value);) expect(value, named(EDGE_ATTRIBUTE, key), 0);
    address dict = plan->flags & L.flag_managed_dict ? managed_dict(object) : plain_dict(object, plan);
    expect(dict, unnamed(EDGE_NAMESPACE), OWNS);
}

int64_t keys_size(address keys) { return L.keys_indices + index_bytes(keys) + entry_capacity(keys) * entry_size(keys); }

static int64_t values_size(address values, address keys) {
    if (L.minor < 11) return 8 * entry_capacity(keys);
    if (L.minor < 13) return BYTE(values, -1) + 8 * (NUMBER(keys, L.keys_count) + NUMBER(keys, L.keys_usable));
    int64_t capacity = BYTE(values, VALUES_CAPACITY);
    return L.values_items + 8 * capacity + ((capacity + 7) & ~7l);
}

static int64_t claim_values(address owner, address values, address keys) {
    if (L.minor >= 13 && BYTE(values, L.values_embedded)) return is_dict(owner) ? 0 : values_size(values, keys);
    /* On 3.11 and 3.12 the order of insertion comes before the values, with its own size in its last byte. */
    return claim(owner, L.minor == 11 || L.minor == 12 ? values - BYTE(values, -1) : values, values_size(values, keys));
}

int64_t dict_tables_size(address dict) {
    address keys = WORD(dict, L.dict_keys), values = WORD(dict, L.dict_values);
    /* Shared keys count towards their class, and the keys of an empty dict are static. */
    int64_t size = NUMBER(keys, 0) == 1 ? claim(dict, keys, keys_size(keys)) : 0;
    return values ? size + claim_values(dict, values, keys) : size;
}

int64_t attribute_values_size(address object, const struct plan *plan) {
    address values = attribute_values(object, plan);
    return values ? claim_values(object, values, WORD(type_of(object), L.heap_type_keys)) : 0;
}
