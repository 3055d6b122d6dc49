/* The stream to leakhunt: chunks, each a piece of one column. protocol.py lists them, and stream.py reads them. */
#pragma once
#include "memory.h"

struct chunk {
    struct chunk_header header;
    char bytes[CHUNK_LIMIT];
    char padding[312]; /* or the columns that fill in step would compete for the same lines of the cache */
};
extern struct chunk *chunks;
extern uint64_t unreadable_objects;

void open_output(void);
void flush(enum column column);
bool is_output_buffer(address at);
void send_outcome(enum outcome outcome); /* after all else that is waiting */
_Noreturn void give_up(enum outcome outcome);

/* The room for one record. Work its values out first: a fault halfway would leave it in the stream unfinished. */
static inline void *reserve(enum column column, size_t size) {
    struct chunk *chunk = &chunks[column];
    if (chunk->header.size + size > CHUNK_LIMIT) flush(column);
    chunk->header.size += size;
    return chunk->bytes + chunk->header.size - size;
}

/* Sends one row. It does not compile unless it has as many values as the column's rows. */
#define PUT(column, ...) do { \
        column##_ROW row = {__VA_ARGS__}; \
        _Static_assert(COUNT(((int64_t[]){__VA_ARGS__})) == COUNT(row), "a row of " #column " has another width"); \
        __builtin_memcpy(reserve(column, sizeof row), row, sizeof row); \
    } while (0)

void put_bytes(enum column column, address start, size_t count);
