#include "address_set.h"

/* A stretch is as large as an arena of pymalloc's, where objects that were made together lie. */
#define STRETCH_SIZE (1ul << 20)
#define GRAIN 16
#define WORDS (STRETCH_SIZE / GRAIN / 64)
#define NOT_ZERO (1ul << 63) /* a table has no room for the key 0 */

void add_address(struct address_set *set, address at) {
    size_t number = at % STRETCH_SIZE / GRAIN;
    address stretch = at - number * GRAIN;
    uint64_t *bits = (uint64_t *)table_get(&set->bits_of, stretch | NOT_ZERO);
    if (!bits) {
        table_put(&set->bits_of, stretch | NOT_ZERO, (address)(bits = allocate(WORDS * sizeof *bits)));
        vector_push(&set->stretches, stretch);
    }
    bits[number / 64] |= 1ul << number % 64;
}

void for_each_address(const struct address_set *set, void (*act)(address at)) {
    for (size_t i = 0; i < set->stretches.count; i++) {
        address stretch = set->stretches.items[i];
        const uint64_t *bits = (const uint64_t *)table_get(&set->bits_of, stretch | NOT_ZERO);
        for (size_t word = 0; word < WORDS; word++)
            for (uint64_t left = bits[word]; left; left &= left - 1)
                act(stretch + (64 * word + __builtin_ctzl(left)) * GRAIN);
    }
}
