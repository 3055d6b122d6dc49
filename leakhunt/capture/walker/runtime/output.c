#include "output.h"

#include "ending.h"
#include "sandbox.h"

struct chunk *chunks;
uint64_t unreadable_objects;

void open_output(void) { chunks = allocate(COLUMN_COUNT * sizeof *chunks); }

void flush(enum column column) {
    struct chunk *chunk = &chunks[column];
    if (!chunk->header.size) return; /* leakhunt takes an empty chunk for a broken stream */
    size_t size = offsetof(struct chunk, bytes) + chunk->header.size;
    chunk->header.column = column;
    for (size_t done = 0; done < size;) {
        long written = system_call(write, DATA_WRITER, (char *)chunk + done, size - done);
        if (written <= 0) end_clone(1);
        done += written;
    }
    chunk->header.size = 0;
    set_alarm(PATIENCE_SECONDS);
}

void put_bytes(enum column column, address start, size_t count) {
    typedef uint64_t unaligned __attribute__((aligned(1)));
    for (; count >= 8; start += 8, count -= 8) {
        uint64_t word = *(unaligned *)start;
        *(unaligned *)reserve(column, 8) = word;
    }
    for (; count; start++, count--) {
        uint8_t byte = BYTE(start, 0);
        *(uint8_t *)reserve(column, 1) = byte;
    }
}

bool is_output_buffer(address at) { return at - (address)chunks < COLUMN_COUNT * sizeof *chunks; }

void send_outcome(enum outcome outcome) {
    PUT(COLUMN_OUTCOME, outcome, unreadable_objects);
    for (int column = 0; column < COLUMN_COUNT; column++) flush(column);
}

void give_up(enum outcome outcome) {
    send_outcome(outcome);
    end_clone(0);
}
