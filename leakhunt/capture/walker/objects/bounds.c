#include "bounds.h"

#include "runtime/output.h"

typedef const char word[12];
static word CACHE_WORDS[] = {"cache", "lru", "memo", "queue", "buffering", ""};
static word LIMIT_WORDS[] = {"maxsize", "maxentries", "maxitems", "maxlen", "capacity", ""};
/* What the limit counts, where that is not entries but their weights. */
static word WEIGHT_WORDS[] = {"currsize", "currentsize", "totalsize", ""};
/* A queue's limit does not cover those who wait for it. */
static word WAITING_WORDS[] = {"getters", "putters", "waiters", ""};

enum { NOT_A_CACHE = 1, A_CACHE };
static struct table known_classes;

static struct vector containers;
static int64_t limit, weight;

/* Case and underscores do not count. */
static bool starts_with(const char *name, const char *start) {
    for (; *start; name++)
        if (*name != '_' && (*name | 0x20) != *start++) return false;
    return true;
}

static bool mentions(const char *name, word *words) {
    for (; *name; name++)
        for (size_t i = 0; *words[i]; i++)
            if (starts_with(name, words[i])) return true;
    return false;
}

bool is_cache_class(address type) {
    if (!type || !has_flag(type, FLAG_HEAP_TYPE)) return false;
    uint64_t known = table_get(&known_classes, type);
    if (known) return known == A_CACHE;
    bool is_cache =
        mentions((const char *)WORD(type, L.type_name), CACHE_WORDS) || is_cache_class(WORD(type, L.type_base));
    table_put(&known_classes, type, is_cache ? A_CACHE : NOT_A_CACHE);
    return is_cache;
}

/* An int's value if it is positive and has one digit, which is up to 2^30. Otherwise 0. */
static int64_t small_count(address integer) {
    bool is_small = L.minor >= 12 ? (length_of(integer) & ~4l) == 1 << 3 : length_of(integer) == 1;
    return is_small ? INT(integer, OBJECT_HEAD + 8) : 0;
}

static void note_attribute(const char *name, address value) {
    if (!value || mentions(name, WAITING_WORDS)) return;
    enum form form = plan_of(value)->form;
    if (is_dict(value) || form == FORM_LIST || (form == FORM_DEQUE && NUMBER(value, L.deque_maxlen) < 0))
        vector_push(&containers, value);
    if (form != FORM_INT) return;
    if (mentions(name, LIMIT_WORDS) && small_count(value) > limit) limit = small_count(value);
    if (mentions(name, WEIGHT_WORDS)) weight = small_count(value);
}

static int64_t fill_of(address container) {
    int64_t length = is_dict(container) ? NUMBER(container, L.dict_used) : length_of(container);
    return length > weight ? length : weight;
}

void send_cache_bounds(address object, const struct plan *plan, struct dict_cursor attributes) {
    containers.count = limit = weight = 0;
    if (is_dict(object)) vector_push(&containers, object);
    for (address name, value; next_dict_entry(&attributes, &name, &value);)
        if (is_str(name) && str_is(name, L.str_mask_ascii)) note_attribute((const char *)str_data(name), value);
    for (const struct field *field = plan->fields; field < plan->fields + plan->field_count; field++)
        if (field->name & NAME_IS_C_STRING)
            note_attribute((const char *)(field->name & NAME_MASK), WORD(object, field->offset));
    bool is_full = false;
    for (size_t i = 0; i < containers.count; i++) is_full |= fill_of(containers.items[i]) >= limit;
    for (size_t i = 0; limit && i < containers.count; i++) {
        int64_t fill = fill_of(containers.items[i]);
        /* Some evict in batches, once they are half over. Beyond that, the limit is evidently not kept. */
        if (fill <= limit + limit / 2 && (fill >= limit || !is_full))
            PUT(COLUMN_BOUNDS, containers.items[i], fill, limit);
    }
}
