/* Dicts, and the attributes that instances keep in a dict's stead. */
#pragma once
#include "types.h"

struct dict_cursor {
    address entries; /* points at the first entry's key */
    address values; /* a split dict's values, or 0 */
    int64_t stride, count, index;
    bool reports_keys, at_key;
};

/* The sys.intern table, whose entries own nothing. */
extern address interned_table;
/* Before 3.12 only a static variable has it, so it is recognised among the objects that nothing else leads to. */
void notice_interned_table(address object);

bool next_dict_entry(struct dict_cursor *cursor, address *key, address *value);
struct dict_cursor dict_entries(address dict);
address dict_lookup(address dict, const char *name);

/* Sends an edge to each value, followed by one to its key. tp_traverse is going to report most of them again:
 * the cursor is for skip_dict_entry, which recognises those.
 */
struct dict_cursor send_dict_entries(address dict);
bool skip_dict_entry(struct dict_cursor *cursor, address object);

void send_shared_keys(address keys);
/* Where an instance keeps its attributes if it has no dict for them, or 0. */
address attribute_values(address object, const struct plan *plan);
void expect_attributes(address object, const struct plan *plan);

int64_t keys_size(address keys);
int64_t dict_tables_size(address dict);
int64_t attribute_values_size(address object, const struct plan *plan);
