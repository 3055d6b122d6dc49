#include "mimalloc.h"

#include "residence.h"
#include "runtime/output.h"

/* A segment is an aligned run of slices. Its header describes each slice, and a page by its first slice. */
struct page {
    address header, span, first_block;
    int64_t span_size, block_size, capacity, used, heap;
};
enum { PREHEADER = 16, DEBUG_HEADER = 16, THREAD_FREE_FLAGS = 3 };
/* A page of small blocks leaves its first one unused, or its first three if they are tiny. */
enum { TINY_BLOCK = 64, TINY_BLOCKS_SKIPPED = 3, SMALL_BLOCK = 512 };

static struct vector pages; /* the headers of those in use */
static struct table segments;
static struct table delayed_blocks; /* freed by another thread, and still counted as used by their full page */
static address cookie_key;
static int64_t debug_header;

static void require(bool holds) {
    if (!holds) give_up(OUTCOME_CRASHED);
}

static address segment_of(address at) { return at & -L.mi_segment_size; }
static address slice_header(address segment, int64_t index) {
    return segment + L.segment_slices + index * L.sizeof_page;
}
static bool has_cookie(address segment) { return (WORD(segment, L.segment_cookie) ^ segment) == cookie_key; }

static struct page page_at(address segment, int64_t index) {
    address header = slice_header(segment, index);
    int64_t size = FIELD(uint32_t, header, L.page_block_size);
    struct page page = {
        .header = header,
        .span = segment + index * L.mi_slice_size,
        .span_size = FIELD(uint32_t, header, L.page_slice_count) * L.mi_slice_size,
        .capacity = FIELD(uint16_t, header, L.page_capacity),
        .used = size ? FIELD(uint32_t, header, L.page_used) : 0,
        .heap = (BYTE(header, L.page_tag) & L.page_mask_tag) >> __builtin_ctzl(L.page_mask_tag),
    };
    page.block_size = size < L.mi_huge_block ? size : page.span_size;
    page.first_block = page.span + size * (size <= TINY_BLOCK ? TINY_BLOCKS_SKIPPED : size <= SMALL_BLOCK);
    return page;
}

static struct page page_of(address at) {
    address segment = segment_of(at);
    int64_t index = (at - segment) / L.mi_slice_size;
    int64_t back = FIELD(uint32_t, slice_header(segment, index), L.page_slice_offset) / L.sizeof_page;
    return page_at(segment, index - LEAST(back, index));
}

/* Moves on to the next page that has a block in use. Start with a page of zeroes. */
static bool next_page(address segment, struct page *page) {
    int64_t index = page->span ? (int64_t)(page->span + page->span_size - segment) / L.mi_slice_size : 0;
    for (; index < NUMBER(segment, L.segment_slice_count); index += page->span_size / L.mi_slice_size) {
        *page = page_at(segment, index);
        require(page->span_size);
        if (page->used) return true;
    }
    return false;
}

static struct page page_number(size_t number) {
    address header = pages.items[number], segment = segment_of(header);
    return page_at(segment, (header - slice_header(segment, 0)) / L.sizeof_page);
}

static int64_t mark_free_list(const struct page *page, address block, bool *is_free) {
    int64_t count = 0;
    for (; block; block = WORD(block, 0), count++) {
        uint64_t offset = block - page->first_block, index = offset / page->block_size;
        require(offset % page->block_size == 0 && index < (uint64_t)page->capacity && !is_free[index]);
        is_free[index] = true;
    }
    return count;
}

/* The page's own counts must agree with its lists, which proves that it is read as it was written. */
static void mark_free_blocks(const struct page *page, bool *is_free) {
    address header = page->header;
    memset(is_free, 0, page->capacity);
    int64_t unused = mark_free_list(page, WORD(header, L.page_free), is_free) +
                     mark_free_list(page, WORD(header, L.page_local_free), is_free);
    mark_free_list(page, WORD(header, L.page_thread_free) & ~THREAD_FREE_FLAGS, is_free);
    int64_t room = (page->span + page->span_size - page->first_block) / page->block_size;
    /* A thread that was stopped within the allocator may have changed a list, and not yet the count. */
    require(job.tolerates_damage || unused + page->used == page->capacity);
    require(room == FIELD(uint16_t, header, L.page_reserved));
    for (int64_t i = 0; delayed_blocks.count && i < page->capacity; i++)
        if (table_get(&delayed_blocks, page->first_block + i * page->block_size)) is_free[i] = true;
}

#define FOR_EACH_BLOCK_IN_USE(block, page) \
    bool is_free[page.capacity]; \
    mark_free_blocks(&page, is_free); \
    for (address index = 0, block = page.first_block; index < (address)page.capacity; \
         index++, block += page.block_size) \
        if (!is_free[index])

static int64_t object_offset(const struct page *page) {
    return debug_header + (page->heap == L.heap_with_preheader ? PREHEADER : 0);
}

static void add_page(address header) {
    require(has_cookie(segment_of(header)));
    table_put(&segments, segment_of(header), true);
    if (FIELD(uint32_t, header, L.page_used)) vector_push(&pages, header);
}

static void add_heap(address heap) {
    for (int64_t bin = 0; bin < L.mi_bin_count; bin++)
        for (address page = WORD(heap, L.heap_queues + bin * L.sizeof_queue); page; page = WORD(page, L.page_next))
            add_page(page);
    for (address block = WORD(heap, L.heap_delayed_free); block; block = WORD(block, 0))
        table_put(&delayed_blocks, block, true);
}

static void add_abandoned(address segment) {
    for (; segment; segment = WORD(segment, L.segment_next_abandoned))
        for (struct page page = {0}; next_page(segment, &page);) add_page(page.header);
}

void find_segments(address interpreter) {
    if (!L.is_free_threaded) return;
    address sample = WORD(interpreter, L.interpreter_sysdict);
    cookie_key = WORD(segment_of(sample), L.segment_cookie) ^ segment_of(sample);
    for (address thread = WORD(interpreter, L.interpreter_threads); thread; thread = WORD(thread, L.thread_next))
        for (int64_t heap = 0; heap < L.mi_heap_count && INT(thread, L.thread_has_heaps); heap++)
            add_heap(thread + L.thread_heaps + heap * L.sizeof_heap);
    /* The low bits of this head count its changes. */
    add_abandoned(segment_of(WORD(interpreter, L.interpreter_abandoned)));
    add_abandoned(WORD(interpreter, L.interpreter_abandoned_visited));

    struct page page = page_of(sample);
    require(table_get(&segments, segment_of(sample)) && page.used && page.heap == L.heap_collectable);
    debug_header = (sample - page.first_block) % page.block_size;
    require(debug_header == 0 || debug_header == DEBUG_HEADER);
}

/* Lost objects are asked about in the order of their addresses, so the latest page is remembered. */
static bool is_free_block(const struct page *page, uint64_t index) {
    static address remembered;
    static bool *is_free;
    if (!is_free) is_free = allocate(UINT16_MAX);
    if (remembered != page->header) mark_free_blocks(page, is_free);
    remembered = page->header;
    return is_free[index];
}

bool is_object_slot(address at) {
    address segment = segment_of(at);
    if (!segment || !table_get(&segments, segment)) return false;
    /* Only the slices of pages in use are kept up to date, so the page is sought from the start. */
    for (struct page page = {0}; next_page(segment, &page) && page.span <= at;) {
        uint64_t offset = at - object_offset(&page) - page.first_block, index = offset / page.block_size;
        if (index < (uint64_t)page.capacity)
            return page.heap != L.heap_of_buffers && offset % page.block_size == 0 && !is_free_block(&page, index);
    }
    return false;
}

void for_each_collectable_slot(void (*act)(address object)) {
    for (size_t i = 0; i < pages.count; i++) {
        struct page page = page_number(i);
        if (page.heap != L.heap_collectable && page.heap != L.heap_with_preheader) continue;
        FOR_EACH_BLOCK_IN_USE(block, page) act(block + object_offset(&page));
    }
}

void for_each_unmet_mimalloc_block(void (*act)(address block, int64_t size)) {
    for (size_t i = 0; i < pages.count; i++) {
        struct page page = page_number(i);
        if (page.capacity > 1 && count_met(page.span, page.span_size) == page.used) continue;
        FOR_EACH_BLOCK_IN_USE(block, page) act(block, page.block_size);
    }
}

static int64_t resident_bytes_in_use(address segment) {
    int64_t total = 0;
    for (struct page page = {0}; next_page(segment, &page);) {
        FOR_EACH_BLOCK_IN_USE(block, page) total += resident_bytes(block, block + page.block_size);
    }
    return total;
}

address note_segment(address start) {
    if (!segments.count || start != segment_of(start)) return 0;
    bool is_live = table_get(&segments, start);
    /* A segment that was freed keeps its header, and its memory, until mimalloc next purges. */
    if (!is_live && !(resident_bytes(start, start + 1) && has_cookie(start))) return 0;
    int64_t size = NUMBER(start, L.segment_size);
    address end = start + (is_live ? size : LEAST(size, L.mi_segment_size));
    int64_t used = is_live ? resident_bytes_in_use(start) : 0;
    footprint[USE_OBJECTS] += used;
    footprint[USE_PYMALLOC_FREE] += resident_bytes(start, end) - used;
    return end;
}
