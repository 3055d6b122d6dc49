#include "malloc.h"

#include "residence.h"
#include "runtime/memory.h"

/* A chunk starts with two words: one that the chunk before may use, and its size with flags. Its block follows. */
enum { HEADER = 16, PREVIOUS_IN_USE = 1, IS_MAPPED = 2, FLAG_BITS = 7, SMALLEST_CHUNK = 32 };
enum { HEAP_ALIGNMENT = 64 << 20, HEAP_PREVIOUS = 8, HEAP_SIZE = 16, HEAP_HEADER_LIMIT = 64 };
enum { ARENA_FASTBINS = 16, FASTBIN_COUNT = 10, ARENA_TOP = 96, SMALLEST_ARENA = 2048, LARGEST_ARENA = 2304 };
/* An arena's pointers to chunks, from the top one on: that, the last remainder, and both ends of 127 bins. */
enum { ARENA_LINKS_SIZE = 8 * (2 + 2 * 127) };
enum { TCACHE_BINS = 64, LONGEST_LIST = 1 << 26 };

static struct vector heaps; /* pairs of a first chunk and an end */
static struct vector mapped_chunks, arenas;
static struct table cached; /* by chunk */

static int64_t chunk_size(address chunk) { return WORD(chunk, 8) & ~FLAG_BITS; }

/* The last chunk of a heap, or 0 if the sizes do not lead to its end. One that has a successor ends in a fence. */
static address last_chunk(address chunk, address end) {
    for (;; chunk += chunk_size(chunk)) {
        uint64_t size = chunk_size(chunk);
        if (size == end - chunk || (size < SMALLEST_CHUNK && end - chunk <= 3 * HEADER)) return chunk;
        if (size < SMALLEST_CHUNK || size % HEADER || size > end - chunk) return 0;
    }
}

static address note_heap(address start, address first, address end) {
    vector_push(&heaps, first);
    vector_push(&heaps, end);
    footprint[USE_MALLOC_FREE] += resident_bytes(start, end);
    return end;
}

static address main_top;

static void search_for_main_arena(address start, address end) {
    for (address at = start; at < end; at += 8)
        if (WORD(at, 0) == main_top && is_readable(at - ARENA_TOP, ARENA_TOP)) vector_push(&arenas, at - ARENA_TOP);
}

address note_main_heap(address start, address end) {
    if (!is_readable(start, end - start) || !(main_top = last_chunk(start, end))) return 0;
    for (const struct mapping *each = mappings; each < mappings + job.mapping_count; each++)
        if (each->role == ROLE_LIBC_DATA) for_each_resident_span(each->start, each->end, search_for_main_arena);
    return note_heap(start, start, end);
}

bool is_link_of_arena(address at) {
    for (size_t i = 0; i < arenas.count; i++)
        if (at - (arenas.items[i] + ARENA_TOP) < ARENA_LINKS_SIZE) return true;
    return false;
}

static address note_secondary_heap(address start) {
    address arena = WORD(start, 0), header = arena % HEAP_ALIGNMENT, size = WORD(start, HEAP_SIZE);
    if (!header || header > HEAP_HEADER_LIMIT || !size || size > HEAP_ALIGNMENT || size % PAGE_SIZE ||
        !is_readable(start, size))
        return 0;
    if (WORD(start, HEAP_PREVIOUS))
        return last_chunk(start + header, start + size) ? note_heap(start, start + header, start + size) : 0;
    /* An arena's first heap starts with the arena, whose size differs between versions of glibc. */
    for (address first = start + header + SMALLEST_ARENA; arena == start + header && first < arena + LARGEST_ARENA;
         first += HEADER)
        if (WORD(first, 8) & PREVIOUS_IN_USE && chunk_size(first) >= SMALLEST_CHUNK &&
            last_chunk(first, start + size)) {
            vector_push(&arenas, arena);
            return note_heap(start, first, start + size);
        }
    return 0;
}

address note_heap_or_mapped_chunk(address start) {
    address end = start % HEAP_ALIGNMENT ? 0 : note_secondary_heap(start);
    /* In glibc 2.43 a mapped chunk ends one header short of its mapping. */
    int64_t size = chunk_size(start) + chunk_size(start) % (2 * HEADER);
    if (end || WORD(start, 0) || (WORD(start, 8) & FLAG_BITS) != IS_MAPPED || size <= 0 || size % PAGE_SIZE ||
        !is_readable(start, size))
        return end;
    vector_push(&mapped_chunks, start);
    footprint[USE_MALLOC_FREE] += resident_bytes(start, start + size);
    footprint[USE_MALLOC_MAPPED] += size;
    return start + size;
}

/* Also calls `act` for cached chunks, until those have been found. Returns the bytes in bins and in the top chunks. */
static int64_t for_each_heap_chunk(void (*act)(address block, int64_t size)) {
    int64_t unused = 0;
    for (size_t i = 0; i < heaps.count; i += 2) {
        address end = heaps.items[i + 1];
        for (address chunk = heaps.items[i]; chunk < end && chunk_size(chunk) >= SMALLEST_CHUNK;
             chunk += chunk_size(chunk)) {
            address next = chunk + chunk_size(chunk);
            if (next == end || !(WORD(next, 8) & PREVIOUS_IN_USE)) unused += chunk_size(chunk);
            else if (!table_get(&cached, chunk)) act(chunk + HEADER, chunk_size(chunk) - 8);
        }
    }
    return unused;
}

static bool is_chunk_of_bin(address chunk, int bin) {
    return chunk % HEADER == 0 && is_heap(chunk) && is_readable(chunk, 2 * HEADER) &&
           chunk_size(chunk) == SMALLEST_CHUNK + HEADER * bin;
}

/* A tcache links blocks and a fastbin chunks: `offset` is from one to its chunk. From glibc 2.32 links are mangled. */
static void note_list(address link, int offset, int bin, enum use use) {
    for (int left = LONGEST_LIST;
         link && left-- && is_chunk_of_bin(link - offset, bin) && !table_get(&cached, link - offset);) {
        address chunk = link - offset, stored = WORD(chunk, HEADER), unmangled = stored ^ (chunk + HEADER) >> 12;
        table_put(&cached, chunk, 1);
        footprint[use] += chunk_size(chunk);
        link = !unmangled || is_chunk_of_bin(unmangled - offset, bin) ? unmangled : stored;
    }
}

/* A thread's tcache is a chunk too: counts, then the head of each bin's list. These are its sizes by version. */
static void note_if_tcache(address block, int64_t size) {
    address heads = block + (size == 0x248 ? 64 : size == 0x288 ? 128 : size == 0x2f8 ? 152 : 0);
    for (int bin = 0; bin < TCACHE_BINS; bin++)
        if (heads == block || (WORD(heads, 8 * bin) && !is_chunk_of_bin(WORD(heads, 8 * bin) - HEADER, bin))) return;
    for (int bin = 0; bin < TCACHE_BINS; bin++) note_list(WORD(heads, 8 * bin), HEADER, bin, USE_MALLOC_CACHED);
}

/* glibc 2.43 has none, and so its arenas have the top chunk in their second word. */
static bool has_fastbins(address arena) { return !is_heap(WORD(arena, 8)); }

void find_cached_chunks(void) {
    for (size_t i = 0; i < arenas.count; i++)
        for (int bin = 0; bin < FASTBIN_COUNT && has_fastbins(arenas.items[i]); bin++)
            note_list(WORD(arenas.items[i], ARENA_FASTBINS + 8 * bin), 0, bin, USE_MALLOC_BINNED);
    footprint[USE_MALLOC_BINNED] += for_each_heap_chunk(note_if_tcache);
}

void for_each_chunk_in_use(void (*act)(address block, int64_t size)) {
    for_each_heap_chunk(act);
    for (size_t i = 0; i < mapped_chunks.count; i++)
        act(mapped_chunks.items[i] + HEADER, chunk_size(mapped_chunks.items[i]) - HEADER);
}

static void count_as_used(address block, int64_t size) {
    int64_t resident = resident_bytes(block - 8, block + size);
    footprint[USE_OBJECTS] += resident;
    footprint[USE_MALLOC_FREE] -= resident;
}

void account_for_malloc(void) { for_each_chunk_in_use(count_as_used); }
