#include "rows.h"

#define COUNT_LIMIT INT32_MAX
#define FLUSH(column, rows) (chunks[column].header.size = (rows) * sizeof(column##_ROW), flush(column))

uint64_t object_count, edge_count;

void flush_objects(size_t rows) {
    if (object_count >= COUNT_LIMIT) give_up(OUTCOME_TOO_LARGE);
    FLUSH(COLUMN_ADDRESS, rows);
    FLUSH(COLUMN_SIZE, rows);
    FLUSH(COLUMN_TYPE, rows);
    FLUSH(COLUMN_REFCOUNT, rows);
    FLUSH(COLUMN_FLAGS, rows);
    FLUSH(COLUMN_EDGE_START, rows);
}

void flush_edges(size_t rows) {
    if (edge_count >= COUNT_LIMIT) give_up(OUTCOME_TOO_LARGE);
    FLUSH(COLUMN_EDGE_TARGET, rows);
    FLUSH(COLUMN_EDGE_LABEL, rows);
}

void flush_last_rows(void) {
    flush_objects(object_count % ROWS_PER_CHUNK);
    flush_edges(edge_count % ROWS_PER_CHUNK);
}
