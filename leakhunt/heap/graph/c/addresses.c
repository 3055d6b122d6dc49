/* From an address to its object's row.
 *
 * Each 16 KiB of the heap has a bit for every 16 bytes. Counting the bits before an object's gives its rank, which
 * indexes a dense array. Unlike a hash table of all objects, this keeps neighbours in the heap together in the cache.
 */
#include "graph.h"

#define BLOCK_BITS 14
#define WORDS (1 << (BLOCK_BITS - 10))

/* Ranks start after this, which stands for any address that is no object's. */
#define NO_RANK 0

struct block {
    struct __attribute__((packed)) word { uint64_t bits; uint32_t rank; } words[WORDS];
};

struct index {
    struct block *blocks;
    uint64_t *keys; /* of each block: the high bits of its addresses */
    uint32_t *slots; /* a hash table of block numbers, with four times the room that `blocks` has; block 0 is empty */
    uint32_t *row_by_rank;
    size_t count, capacity;
};

static inline uint32_t *slot_for(const struct index *index, uint64_t key) {
    for (size_t at = key * 0x9e3779b97f4a7c15 >> 32;; at++) {
        uint32_t *slot = &index->slots[at & (4 * index->capacity - 1)];
        if (!*slot || index->keys[*slot] == key) return slot;
    }
}

static bool grow(struct index *index) {
    index->capacity = index->capacity ? 2 * index->capacity : 1024;
    struct block *blocks = realloc(index->blocks, index->capacity * sizeof *blocks);
    if (!blocks) return false;
    index->blocks = blocks;
    uint64_t *keys = realloc(index->keys, index->capacity * sizeof *keys);
    if (!keys) return false;
    index->keys = keys;
    free(index->slots);
    if (!(index->slots = calloc(4 * index->capacity, sizeof *index->slots))) return false;
    for (size_t i = 1; i < index->count; i++) *slot_for(index, keys[i]) = i;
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

/* Ranks a batch first, and then reads its rows. Loops this short have many cache misses under way at once. */
#define BATCH 256

static void rank_batch(const struct index *index, size_t count, const uint64_t *addresses, uint32_t *ranks) {
    for (size_t i = 0; i < count; i++) {
        ranks[i] = *slot_for(index, addresses[i] >> BLOCK_BITS);
        PREFETCH(index->blocks[ranks[i]].words[word_of(addresses[i])]);
    }
    for (size_t i = 0; i < count; i++) {
        struct word word = index->blocks[ranks[i]].words[word_of(addresses[i])];
        uint64_t bit = bit_of(addresses[i]);
        ranks[i] = word.bits & bit ? word.rank + count_bits(word.bits & (bit - 1)) : NO_RANK;
    }
}

void free_index(struct index *index) {
    free(index->blocks);
    free(index->keys);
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
        if (!*slot) {
            index->blocks[*slot = index->count++] = (struct block){0};
            index->keys[*slot] = addresses[i] >> BLOCK_BITS;
        }
        index->blocks[*slot].words[word_of(addresses[i])].bits |= bit_of(addresses[i]);
    }
    return true;
}

bool rank_addresses(struct index *index) {
    uint32_t rank = NO_RANK + 1;
    for (struct block *block = index->blocks; block < index->blocks + index->count; block++)
        for (struct word *word = block->words; word < block->words + WORDS; word++) {
            word->rank = rank;
            rank += count_bits(word->bits);
        }
    return (index->row_by_rank = allocate_zeroed(rank, sizeof *index->row_by_rank));
}

/* Threads may share the rows out. The addresses must have been added. */
bool set_rows(const struct index *index, uint64_t first_row, uint64_t count, const uint64_t *addresses) {
    uint32_t ranks[BATCH];
    for (uint64_t start = 0; start < count; start += BATCH) {
        size_t size = count - start < BATCH ? count - start : BATCH;
        rank_batch(index, size, addresses + start, ranks);
        for (size_t i = 0; i < size; i++) index->row_by_rank[ranks[i]] = first_row + start + i;
    }
    return true;
}

/* The row of NO_RANK is never set, and so is the root's. */
bool find_rows(const struct index *index, uint64_t count, const uint64_t *wanted, uint32_t *rows) {
    for (uint64_t start = 0; start < count; start += BATCH) {
        size_t size = count - start < BATCH ? count - start : BATCH;
        rank_batch(index, size, wanted + start, rows + start);
        for (size_t i = start; i < start + size; i++) rows[i] = index->row_by_rank[rows[i]];
    }
    return true;
}
