/* The queue of a breadth-first search, which hands out its objects' edges a batch at a time.
 *
 * Such a search jumps about in every column, and waits for memory. In short loops with no branch to guess wrong, the
 * processor has many of those waits under way at once.
 */
#pragma once
#include "graph.h"

/* Enough to keep the memory busy, and few enough that what they bring in stays in the first cache. */
#define EDGE_BATCH 256
/* Most objects have no more edges than this, so a fixed number of stores lists them. */
#define FEW_EDGES 8

struct queue {
    uint32_t *objects;
    size_t head, tail;
    uint32_t edges_taken; /* of the object at the head */
};

struct batch {
    size_t count;
    uint32_t holder[EDGE_BATCH + FEW_EDGES], edge[EDGE_BATCH + FEW_EDGES], target[EDGE_BATCH], label[EDGE_BATCH];
};

static inline void enqueue(struct queue *queue, uint32_t object) { queue->objects[queue->tail++] = object; }

/* Takes the next edges, in order, of the objects before position `end`. Returns false if there are no such objects.
 * It leaves out the edges whose target has a 0 in `is_open`. One edge of a batch may close the target of a later one.
 */
bool take_batch(const struct graph *graph, struct queue *queue, size_t end, const uint8_t *is_open,
                struct batch *batch);
