/* The stream to leakhunt: chunks, each a piece of one column. stream.py reads it and says what each column holds. */
#pragma once
#include "memory.h"

enum column {
    OBJECT_ADDRESS, OBJECT_SIZE, OBJECT_TYPE, OBJECT_REFCOUNT, OBJECT_FLAGS, OBJECT_EDGE_END, EDGE_TARGET, EDGE_LABEL,
    LABELS, TYPES, TEXT_BYTES, TEXT_ENDS, CODES, CODE_NAMES, CODE_BYTES, MODULES, SLACK, BOUNDS, VALUES, COLLECTOR,
    BUFFERS, ARENAS, POOLS, FREE_BLOCKS, FOOTPRINT, STATIC_WORDS, ANSWER, PAUSE_ADDRESS, OUTCOME, COLUMN_COUNT
};

enum outcome { OUTCOME_COMPLETE, OUTCOME_NO_SANDBOX, OUTCOME_CRASHED, OUTCOME_TOO_LARGE };

#define CHUNK_SIZE (64 << 10)
struct chunk {
    uint32_t column, used;
    char bytes[CHUNK_SIZE];
    char padding[312]; /* or the columns that fill in step would compete for the same lines of the cache */
};
extern struct chunk *chunks;
extern uint64_t unreadable_objects;

void open_output(address pause);
void flush(enum column column);
bool is_output_buffer(address at);
void send_outcome(enum outcome outcome); /* after all else that is waiting */
_Noreturn void give_up(enum outcome outcome);

/* The room for one record. Work its values out first: a fault halfway would leave it in the stream unfinished. */
static inline void *reserve(enum column column, size_t size) {
    struct chunk *chunk = &chunks[column];
    if (chunk->used + size > CHUNK_SIZE) flush(column);
    chunk->used += size;
    return chunk->bytes + chunk->used - size;
}

#define PUT(column, type, value) do { \
        type evaluated = (value); \
        *(type *)reserve(column, sizeof(type)) = evaluated; \
    } while (0)

#define PUT_ROW(column, ...) do { \
        int64_t row[] = {__VA_ARGS__}; \
        __builtin_memcpy(reserve(column, sizeof row), row, sizeof row); \
    } while (0)

void put_bytes(enum column column, address start, size_t count);
