#include "prefetch.h"

#include "dicts.h"
#include "runtime/sandbox.h"
#include "types.h"

/* Most containers are smaller. A large one has its items in a row, and the processor follows that by itself. */
#define ITEMS_AHEAD 12
/* The keys of a dict with that many items, and its index. */
#define LINES_OF_KEYS 4

/* Its type's plan may not have been made yet, and making it sends the type. */
static const struct plan *known_plan(address object) { return (const struct plan *)table_get(&plans, type_of(object)); }

static void prefetch_words(address start, int64_t count) {
    for (int64_t i = 0; i < LEAST(count, ITEMS_AHEAD); i++) prefetch_object(WORD(start, 8 * i));
}

static void prefetch_table(address object, const struct plan *plan) {
    if (plan->form == FORM_LIST) prefetch_object(WORD(object, L.list_items));
    if (plan->flags & L.flag_managed_dict) prefetch_object(attribute_values(object, plan) - 1); /* with their size */
    if (plan->form != FORM_DICT) return;
    prefetch_object(WORD(object, L.dict_keys));
    for (int line = 1; line < LINES_OF_KEYS; line++) prefetch(WORD(object, L.dict_keys) + line * CACHE_LINE);
}

static void prefetch_items(address object, const struct plan *plan) {
    if (plan->form == FORM_LIST) prefetch_words(WORD(object, L.list_items), length_of(object));
    if (plan->form == FORM_SEQUENCE) prefetch_words(object + L.tuple_items, length_of(object));
    if (plan->form == FORM_PLAIN) prefetch_words(object + OBJECT_HEAD, (plan->basicsize - OBJECT_HEAD) / 8);
    if (plan->form != FORM_DICT) return;
    struct dict_cursor cursor = dict_entries(object);
    for (address key, value; cursor.index < ITEMS_AHEAD && next_dict_entry(&cursor, &key, &value);)
        prefetch_object(key), prefetch_object(value);
}

static void prefetch_batch(address batch) {
    const address *objects = (const address *)batch;
    const struct plan *known[BATCH_SIZE];
    for (int i = 0; i < BATCH_SIZE; i++)
        if ((known[i] = known_plan(objects[i]))) prefetch_table(objects[i], known[i]);
    for (int i = 0; i < BATCH_SIZE; i++)
        if (known[i]) prefetch_items(objects[i], known[i]);
}

void prefetch_referents(const address objects[BATCH_SIZE]) { guarded(prefetch_batch, (address)objects); }
