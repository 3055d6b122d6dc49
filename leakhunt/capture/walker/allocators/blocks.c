#include "blocks.h"

#include "malloc.h"
#include "mimalloc.h"
#include "objects/dicts.h"
#include "objects/rows.h"
#include "objects/walk.h"
#include "pymalloc.h"
#include "residence.h"
#include "roots/tracemalloc.h"
#include "runtime/output.h"
#include "runtime/sandbox.h"

/* An object starts after up to 32 bytes of headers, and 16 more under the debug allocator. */
#define HEADER_LIMIT 48
#define EXACT_SIZES_UP_TO 4096
#define OTHER_MEMORY_SCANNED (16 << 20)

static struct vector other_pages; /* thread-local storage and the loader's own tables are among them */

static address note_region(address at) {
    address end = L.is_free_threaded ? note_segment(at) : end_of_arena_at(at);
    if (end || !job.has_glibc_malloc || !resident_bytes(at, at + 1)) return end;
    return at == job.heap_start ? note_main_heap(at, job.heap_end) : note_heap_or_mapped_chunk(at);
}

static void divide_anonymous_memory(void) {
    address at = 0;
    for (const struct mapping *each = mappings; each < mappings + job.mapping_count; each++) {
        if (each->role != ROLE_ANONYMOUS && each->role != ROLE_STACK) continue;
        for (at = at > each->start ? at : each->start; at < each->end;) {
            address end = note_region(at);
            /* The clone's own buffers can be in the same mapping as the target's memory. */
            bool counts = !end && !is_output_buffer(at) && resident_bytes(at, at + 1);
            if (counts) footprint[each->role == ROLE_STACK ? USE_STACKS : USE_OTHER] += PAGE_SIZE;
            if (counts && each->role != ROLE_STACK && other_pages.count < OTHER_MEMORY_SCANNED / PAGE_SIZE)
                vector_push(&other_pages, at);
            at = end ? end : at + PAGE_SIZE;
        }
    }
}

static bool is_met(address block, int64_t size) {
    for (int64_t offset = 0; offset <= HEADER_LIMIT && offset < size; offset += 16)
        if (has_met(block + offset)) return true;
    return false;
}

/* Where in a block there is an object, alive or on a free list, or 0. */
static address object_in(address block, int64_t size) {
    if (is_of_tracemalloc(block)) return 0; /* the key of a trace may read as an object's type */
    for (int64_t offset = 0; offset <= HEADER_LIMIT && offset + OBJECT_HEAD <= size; offset += 16) {
        const struct plan *plan = (const struct plan *)table_get(&plans, type_of(block + offset));
        if (plan && starts_at(block, offset, plan)) return block + offset;
    }
    return 0;
}

static void walk_if_lost_object(address block, int64_t size) {
    address object = is_met(block, size) ? 0 : object_in(block, size);
    if (!object || !looks_like_object(object) || !meet(object)) return;
    notice_interned_table(object);
    walk(object, PLACE_UNTRACKED);
}

/* Blocks of one size are of one type, so that they are counted together. Large ones go by powers of two. */
static uint32_t type_of_block(int64_t size) {
    static struct table types;
    bool is_exact = size <= EXACT_SIZES_UP_TO;
    uint64_t key = is_exact ? (uint64_t)size : 1ul << (64 - __builtin_clzl(size - 1));
    if (!table_get(&types, key))
        table_put(&types, key, send_sized_pseudo_type(is_exact ? "native block of " : "native block up to ", key));
    return table_get(&types, key);
}

static void send_if_native(address block, int64_t size, int64_t resident) {
    if (is_met(block, size)) return;
    footprint[USE_OBJECTS] -= resident;
    if (object_in(block, size)) {
        footprint[USE_PYMALLOC_FREE] += resident; /* it is on a free list */
        return;
    }
    footprint[USE_NATIVE] += resident;
    if (!is_of_tracemalloc(block)) for_each_resident_span(block, block + size, scan_for_blocks);
    send_native_block(block, type_of_block(size), size);
}

static void send_small_block(address block, int64_t size) { send_if_native(block, size, size); }
static void send_mimalloc_block(address block, int64_t size) {
    send_if_native(block, size, resident_bytes(block, block + size));
}
static void send_chunk(address block, int64_t size) {
    send_if_native(block, size, resident_bytes(block - 8, block + size));
}

/* leakhunt names each of these edges after the symbol that its word belongs to. */
static void scan_static_data(address start, address end) {
    for (address at = start; at < end; at += 8) {
        if (!is_heap(WORD(at, 0)) || is_link_of_arena(at)) continue;
        PUT(COLUMN_STATIC_WORDS, edge_count, at);
        scan_for_blocks(at, at + 8);
    }
}

static void send_native_roots(void) {
    const struct mapping *end = mappings + job.mapping_count;
    for (const struct mapping *each = mappings; each < end; each++)
        if (each->role >= ROLE_DATA) for_each_resident_span(each->start, each->end, scan_static_data);
    send_pseudo_object(STATIC_DATA, send_pseudo_type(NAME_STATIC_DATA));

    for (const struct mapping *each = mappings; each < end; each++)
        if (each->live_from && each != mapping_of((address)&end))
            for_each_resident_span(each->live_from, each->end, scan_for_blocks);
    for (size_t i = 0; i < other_pages.count; i++)
        scan_for_blocks(other_pages.items[i], other_pages.items[i] + PAGE_SIZE);
    for (int64_t i = 0; i < job.register_count; i++)
        scan_for_blocks((address)&registers[i], (address)&registers[i + 1]);
    send_pseudo_object(NATIVE_STACKS, send_pseudo_type(NAME_NATIVE_STACKS));
}

static void send_blocks(address unused __attribute__((unused))) {
    divide_anonymous_memory();
    find_cached_chunks();
    /* Lost objects first: they own some of the other blocks. */
    for_each_unmet_small_block(walk_if_lost_object);
    for_each_unmet_mimalloc_block(walk_if_lost_object);
    for_each_chunk_in_use(walk_if_lost_object);

    send_arenas();
    account_for_malloc();
    for_each_unmet_small_block(send_small_block);
    for_each_unmet_mimalloc_block(send_mimalloc_block);
    for_each_chunk_in_use(send_chunk);
}

void walk_allocators(void) {
    despite_damage(send_blocks, 0);
    send_native_roots();
    for (int use = 0; use < USES_COUNTED; use++) PUT(COLUMN_FOOTPRINT, footprint[use]);
}
