#include "queue.h"

static size_t list_edges(const struct graph *graph, struct queue *queue, size_t end, struct batch *restrict batch) {
    size_t count = 0, head = queue->head;
    uint32_t taken = queue->edges_taken;
    while (head < end && count < EDGE_BATCH) {
        if (head + LOOKAHEAD < end) PREFETCH(graph->edge_start[queue->objects[head + LOOKAHEAD]]);
        uint32_t holder = queue->objects[head], first = graph->edge_start[holder] + taken;
        uint32_t left = graph->edge_start[holder + 1] - first;
        if (!left) {
            head++;
            continue;
        }
        uint32_t listed = LEAST(LEAST(left, FEW_EDGES), EDGE_BATCH - count);
        PREFETCH(graph->edge_target[first]);
        for (uint32_t i = 0; i < FEW_EDGES; i++) batch->holder[count + i] = holder, batch->edge[count + i] = first + i;
        count += listed;
        if (listed == left) head++, taken = 0;
        else taken += listed;
    }
    queue->head = head, queue->edges_taken = taken;
    return count;
}

bool take_batch(const struct graph *graph, struct queue *queue, size_t end, const uint8_t *is_open,
                struct batch *batch) {
    if (end > queue->tail) end = queue->tail;
    if (queue->head >= end) return false;
    size_t count = list_edges(graph, queue, end, batch), kept = 0;
    for (size_t i = 0; i < count; i++) {
        batch->target[i] = graph->edge_target[batch->edge[i]];
        PREFETCH(is_open[batch->target[i]]);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t target = batch->target[i];
        batch->holder[kept] = batch->holder[i], batch->edge[kept] = batch->edge[i], batch->target[kept] = target;
        kept += is_open[target] != 0;
    }
    for (size_t i = 0; i < kept; i++) batch->label[i] = graph->edge_label[batch->edge[i]];
    batch->count = kept;
    return true;
}
