/* From a 64-bit key to its row, by a hash table that the caller owns. */
#include <string.h>

#include "graph.h"

/* A slot has a row plus one, or 0 if it is empty. `slot_count` is a power of two, and more than the rows. */
static inline uint32_t *slot_for(uint32_t *slots, uint64_t slot_count, const uint64_t *keys, uint64_t key) {
    for (size_t at = key * 0x9e3779b97f4a7c15 >> 32;; at++) {
        uint32_t *slot = &slots[at & (slot_count - 1)];
        if (!*slot || keys[*slot - 1] == key) return slot;
    }
}

/* Of several rows with one key, the first is the one that will be found. */
bool index_keys(uint32_t *slots, uint64_t slot_count, const uint64_t *keys, uint64_t count) {
    for (uint64_t row = count; row-- > 0;) *slot_for(slots, slot_count, keys, keys[row]) = row + 1;
    return true;
}

bool find_keys(uint32_t *slots, uint64_t slot_count, const uint64_t *keys, uint64_t count, const uint64_t *wanted,
               int32_t *rows) {
    for (uint64_t i = 0; i < count; i++) rows[i] = (int32_t)*slot_for(slots, slot_count, keys, wanted[i]) - 1;
    return true;
}

/* Whether each of `these` records is the same as the one of `those` that `rows` names for it. -1 names none. */
bool compare_records(uint64_t count, uint64_t size, const uint8_t *these, const uint8_t *those, const int32_t *rows,
                     bool *is_same) {
    for (uint64_t i = 0; i < count; i++)
        is_same[i] = rows[i] >= 0 && !memcmp(these + i * size, those + rows[i] * size, size);
    return true;
}
