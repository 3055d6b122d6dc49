#include "prefetch.h"

#include "dicts.h"
#include "runtime/sandbox.h"
#include "types.h"

/* Most containers are smaller. A large one has its items in a row, and the processor follows that by itself. */
#define ITEMS_AHEAD 12
/* The keys of a dict with that many items, and its index. */
#define LINES_OF_KEYS 4

/* Its type's plan may not have been made yet, and making it sends the type. */
static enum form form_of(address object) {
    const struct plan *plan = (const struct plan *)table_get(&plans, type_of(object));
    return plan ? plan->form : FORM_OPAQUE;
}

static void prefetch_words(address start, int64_t count) {
    for (int64_t i = 0; i < LEAST(count, ITEMS_AHEAD); i++) prefetch_object(WORD(start, 8 * i));
}

static void prefetch_table(address object) {
    enum form form = form_of(object);
    if (form == FORM_LIST) prefetch(WORD(object, L.list_items));
    if (form != FORM_DICT) return;
    for (int line = 0; line < LINES_OF_KEYS; line++) prefetch(WORD(object, L.dict_keys) + line * CACHE_LINE);
}

static void prefetch_items(address object) {
    enum form form = form_of(object);
    if (form == FORM_LIST) prefetch_words(WORD(object, L.list_items), length_of(object));
    if (form == FORM_SEQUENCE) prefetch_words(object + L.tuple_items, length_of(object));
    if (form == FORM_PLAIN) prefetch_words(object + OBJECT_HEAD, (plan_of(object)->basicsize - OBJECT_HEAD) / 8);
    if (form != FORM_DICT) return;
    struct dict_cursor cursor = dict_entries(object);
    for (address key, value; cursor.index < ITEMS_AHEAD && next_dict_entry(&cursor, &key, &value);)
        prefetch_object(key), prefetch_object(value);
}

static void prefetch_batch(address batch) {
    const address *objects = (const address *)batch;
    for (int i = 0; i < BATCH_SIZE; i++) prefetch_table(objects[i]);
    for (int i = 0; i < BATCH_SIZE; i++) prefetch_items(objects[i]);
}

void prefetch_referents(const address objects[BATCH_SIZE]) { guarded(prefetch_batch, (address)objects); }
