/* From an address to its object's row.
 *
 * Each 16 KiB of the heap has a bit for every 16 bytes. Counting the bits before an object's gives its rank, which
 * indexes a dense array. Unlike a hash table of all objects, this keeps neighbours in the heap together in the cache.
 */
#include "graph.h"

#define BLOCK_BITS 14
#define WORDS (1 << (BLOCK_BITS - 10))

struct block {
    uint64_t key, bits[WORDS];
    uint32_t rank[WORDS];
};

struct index {
    struct block *blocks;
    uint32_t *slots; /* a hash table of block numbers, with twice the room that `blocks` has; block 0 is empty */
    uint32_t *row_by_rank;
    size_t count, capacity;
};

static uint32_t *slot_for(const struct index *index, uint64_t key) {
    for (size_t at = key * 0x9e3779b97f4a7c15 >> 32;; at++) {
        uint32_t *slot = &index->slots[at & (2 * index->capacity - 1)];
        if (!*slot || index->blocks[*slot].key == key) return slot;
    }
}

static bool grow(struct index *index) {
    index->capacity = index->capacity ? 2 * index->capacity : 1024;
    struct block *blocks = realloc(index->blocks, index->capacity * sizeof *blocks);
    if (!blocks) return false;
    index->blocks = blocks;
    free(index->slots);
    if (!(index->slots = calloc(2 * index->capacity, sizeof *index->slots))) return false;
    for (size_t i = 1; i < index->count; i++) *slot_for(index, blocks[i].key) = i;
    return true;
}

static inline unsigned word_of(uint64_t address) { return address >> 10 & (WORDS - 1); }
static inline uint64_t bit_of(uint64_t address) { return 1ull << (address >> 4 & 63); }

/* Without a compiler flag that older processors would not survive, __builtin_popcountll is a function call. */
static inline uint32_t count_bits(uint64_t bits) {
    bits -= bits >> 1 & 0x5555555555555555;
    bits = (bits & 0x3333333333333333) + (bits >> 2 & 0x3333333333333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* Successive addresses are mostly in the same block, so `last` is tried first. */
static inline uint32_t rank_of(const struct index *index, const struct block **last, uint64_t address) {
    if (*last == index->blocks || (*last)->key != address >> BLOCK_BITS)
        *last = &index->blocks[*slot_for(index, address >> BLOCK_BITS)];
    const struct block *block = *last;
    uint64_t bits = block->bits[word_of(address)];
    return bits & bit_of(address) ? block->rank[word_of(address)] + count_bits(bits & (bit_of(address) - 1)) : NONE;
}

void free_index(struct index *index) {
    free(index->blocks);
    free(index->slots);
    free(index->row_by_rank);
    free(index);
}

/* Returns NULL when out of memory. The steps that follow are in the order of their use. */
struct index *new_index(void) {
    struct index *index = calloc(1, sizeof *index);
    if (index && grow(index)) {
        index->blocks[index->count++] = (struct block){0};
        return index;
    }
    if (index) free_index(index);
    return NULL;
}

bool add_addresses(struct index *index, uint64_t count, const uint64_t *addresses) {
    for (uint64_t i = 0; i < count; i++) {
        if (index->count == index->capacity && !grow(index)) return false;
        uint32_t *slot = slot_for(index, addresses[i] >> BLOCK_BITS);
        if (!*slot) index->blocks[*slot = index->count++] = (struct block){.key = addresses[i] >> BLOCK_BITS};
        index->blocks[*slot].bits[word_of(addresses[i])] |= bit_of(addresses[i]);
    }
    return true;
}

bool rank_addresses(struct index *index) {
    uint32_t rank = 0;
    for (struct block *block = index->blocks; block < index->blocks + index->count; block++)
        for (int word = 0; word < WORDS; word++) {
            block->rank[word] = rank;
            rank += count_bits(block->bits[word]);
        }
    return (index->row_by_rank = allocate_zeroed(rank, sizeof *index->row_by_rank));
}

/* Threads may share the rows out. */
bool set_rows(const struct index *index, uint64_t first_row, uint64_t count, const uint64_t *addresses) {
    const struct block *last = index->blocks;
    for (uint64_t i = 0; i < count; i++) {
        uint32_t rank = rank_of(index, &last, addresses[i]);
        if (rank != NONE) index->row_by_rank[rank] = first_row + i;
    }
    return true;
}

bool find_rows(const struct index *index, uint64_t count, const uint64_t *wanted, uint32_t *rows) {
    const struct block *last = index->blocks;
    for (uint64_t i = 0; i < count; i++) {
        uint32_t rank = rank_of(index, &last, wanted[i]);
        rows[i] = rank == NONE ? ROOT : index->row_by_rank[rank];
    }
    return true;
}
