#include "tracemalloc.h"

#include "allocators/residence.h"
#include "objects/walk.h"
#include "runtime/sandbox.h"

/* _Py_hashtable_t and its entry, as they have been since 3.9. A stripped interpreter has no symbols for the variables
 * that point to the tables, so these are recognised by their contents.
 */
struct entry { const struct entry *next; uint64_t hash; address key, value; };
struct hashtable {
    uint64_t entry_count, bucket_count;
    const struct entry *const *buckets;
    address get_entry, hash, compare, destroy_key, destroy_value, malloc, free;
};

static struct vector tables;  /* all that the interpreter's variables point to, whoever they belong to */
static address its_malloc;    /* tracemalloc's tables call malloc itself, and the others call Python's allocators */
static struct table blocks;

static bool is_function(address word) { return word && !is_heap(word) && mapping_of(word); }

static const struct hashtable *as_table(address word) {
    const struct hashtable *table = (void *)word;
    if (word % 8 || !is_heap(word) || !is_readable(word, sizeof *table)) return NULL;
    uint64_t count = table->bucket_count;
    bool has_buckets = count && !(count & (count - 1)) && count >> 32 == 0 && is_heap((address)table->buckets) &&
                       is_readable((address)table->buckets, 8 * count);
    bool has_functions = is_function(table->get_entry) && is_function(table->hash) && is_function(table->compare) &&
                         is_function(table->malloc) && is_function(table->free);
    return has_buckets && has_functions ? table : NULL;
}

/* The hash of a pointer is the pointer, rotated past the bits that alignment leaves at zero. */
static bool is_trace(const struct entry *entry) {
    return entry->hash == (entry->key >> 4 | entry->key << 60) && is_heap(entry->value);
}

static void notice_if_traces(address word) {
    const struct hashtable *table = (void *)word;
    if (table->destroy_key || !table->destroy_value) return;
    uint64_t bucket = 0;
    while (bucket < table->bucket_count && !table->buckets[bucket]) bucket++;
    if (bucket < table->bucket_count && is_trace(table->buckets[bucket])) its_malloc = table->malloc;
}

static void find_tables(address start, address end) {
    for (address at = start; at < end; at += 8)
        if (as_table(WORD(at, 0))) vector_push(&tables, WORD(at, 0));
}

void refer_to_tracemalloc(void) {
    for (const struct mapping *each = mappings; each < mappings + job.mapping_count; each++)
        if (each->role == ROLE_INTERPRETER_DATA) for_each_resident_span(each->start, each->end, find_tables);
    for (size_t i = 0; i < tables.count; i++) guarded(notice_if_traces, tables.items[i]);
    if (its_malloc) refer_to_pseudo_object(pseudo((address)&tables), spelled(EDGE_ROOT, NAME_TRACEMALLOC));
}

bool is_of_tracemalloc(address block) { return table_get(&blocks, block); }

/* Returns true the first time only. */
static bool refer_to_block(address block) {
    if (!is_heap(block) || is_of_tracemalloc(block)) return false;
    table_put(&blocks, block, true);
    refer_to_pseudo_object(block, unnamed(EDGE_OPAQUE));
    return true;
}

/* A key that the table destroys is a file's name or a traceback. A value is a trace, or one domain's table of them. */
static void refer_to_table(address word) {
    const struct hashtable *table = (void *)word;
    if (table->malloc != its_malloc || !refer_to_block(word)) return;
    refer_to_block((address)table->buckets);
    for (uint64_t bucket = 0; bucket < table->bucket_count; bucket++)
        for (const struct entry *entry = table->buckets[bucket]; refer_to_block((address)entry); entry = entry->next) {
            if (table->destroy_key && looks_like_object(entry->key) && is_str(entry->key))
                refer(entry->key, with(unnamed(EDGE_OPAQUE), OWNS));
            else if (table->destroy_key) refer_to_block(entry->key);
            if (!is_trace(entry) && as_table(entry->value)) refer_to_table(entry->value);
            else refer_to_block(entry->value);
        }
}

void send_tracemalloc(void) {
    if (!its_malloc) return;
    for (size_t i = 0; i < tables.count; i++) guarded(refer_to_table, tables.items[i]);
    send_pseudo_object(pseudo((address)&tables), send_pseudo_type(NAME_TRACEMALLOC));
}
