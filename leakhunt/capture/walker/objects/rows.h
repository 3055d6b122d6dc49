/* The columns with a row for each object or each edge. They fill in step, so one test for room serves them all. */
#pragma once
#include "runtime/output.h"

#define ROWS_PER_CHUNK (CHUNK_LIMIT / sizeof(address))
#define CELL(column, row) ((column##_ROW *)chunks[column].bytes)[row][0]

extern uint64_t object_count, edge_count;

/* Each sends so many rows of its columns. */
void flush_objects(size_t rows);
void flush_edges(size_t rows);
void flush_last_rows(void);

/* `edge_end` is where the next object's edges start. */
static inline void put_object(address object, uint32_t type, int64_t size, uint32_t refcount, int flags,
                              uint64_t edge_end) {
    size_t row = object_count++ % ROWS_PER_CHUNK;
    CELL(COLUMN_ADDRESS, row) = object;
    CELL(COLUMN_SIZE, row) = size;
    CELL(COLUMN_TYPE, row) = type;
    CELL(COLUMN_REFCOUNT, row) = refcount;
    CELL(COLUMN_FLAGS, row) = flags;
    CELL(COLUMN_EDGE_START, row) = edge_end;
    if (row == ROWS_PER_CHUNK - 1) flush_objects(ROWS_PER_CHUNK);
}

static inline void put_edge(address target, uint32_t label_number) {
    size_t row = edge_count++ % ROWS_PER_CHUNK;
    CELL(COLUMN_EDGE_TARGET, row) = target;
    CELL(COLUMN_EDGE_LABEL, row) = label_number;
    if (row == ROWS_PER_CHUNK - 1) flush_edges(ROWS_PER_CHUNK);
}
