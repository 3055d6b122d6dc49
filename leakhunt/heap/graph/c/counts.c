/* Counting references, marking what is reachable, and adding up by group. */
#include <string.h>

#include "queue.h"

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

void *allocate_zeroed(size_t count, size_t size) {
    char *memory = calloc(count + 1, size);
#ifdef MADV_HUGEPAGE
    size_t page = sysconf(_SC_PAGESIZE), skipped = -(uintptr_t)memory % page;
    if (memory && count * size > 4 << 20)
        madvise(memory + skipped, (count * size - skipped) / page * page, MADV_HUGEPAGE);
#endif
    return memory;
}

/* Takes one from `counts` for each edge with a chosen label that leaves a chosen holder. */
bool subtract_references(const struct graph *graph, const bool *labels, const bool *holders, int32_t *counts) {
    /* One loop over each run of chosen holders is faster than a short loop of unforeseeable length for each. */
    for (uint32_t start = 0, end; start < graph->count; start = end + 1) {
        const bool *other = memchr(holders + start, false, graph->count - start);
        end = other ? other - holders : graph->count;
        for (uint32_t edge = graph->edge_start[start], last = graph->edge_start[end]; edge < last; edge++)
            counts[graph->edge_target[edge]] -= labels[graph->edge_label[edge]];
    }
    return true;
}

/* Follows edges with a chosen label from the `starts`, and closes each open object that it reaches. Unless `marks` is
 * NULL, that object gets the mark of the nearest start.
 */
bool close_reachable(const struct graph *graph, const bool *labels, const bool *starts, uint8_t *is_open,
                     uint32_t *marks) {
    FREED_ON_RETURN uint32_t *objects = allocate_zeroed(graph->count, sizeof *objects);
    if (!objects) return false;
    struct queue queue = {.objects = objects};
    for (uint32_t object = 0; object < graph->count; object++)
        if (starts[object]) is_open[object] = false, enqueue(&queue, object);
    for (struct batch batch; take_batch(graph, &queue, SIZE_MAX, is_open, &batch);)
        for (size_t i = 0; i < batch.count; i++) {
            uint32_t target = batch.target[i];
            if (!labels[batch.label[i]] || !is_open[target]) continue;
            if (marks) marks[target] = marks[batch.holder[i]];
            is_open[target] = false;
            enqueue(&queue, target);
        }
    return true;
}

bool count_and_sum(uint64_t count, const uint32_t *group, const int64_t *amount, int64_t *counts, int64_t *sums) {
    for (uint64_t i = 0; i < count; i++) {
        counts[group[i]]++;
        sums[group[i]] += amount[i];
    }
    return true;
}

/* Adds each amount to all its ancestors'. `order` has every parent before its children, and the root first. */
bool add_to_ancestors(uint64_t count, const uint32_t *order, const uint32_t *parent, int64_t *amount) {
    while (count-- > 1) amount[parent[order[count]]] += amount[order[count]];
    return true;
}

/* Gives each unmarked object its parent's mark. */
bool inherit_marks(uint64_t count, const uint32_t *order, const uint32_t *parent, uint32_t *marks) {
    for (uint64_t i = 1; i < count; i++) {
        if (i + LOOKAHEAD < count) PREFETCH(marks[order[i + LOOKAHEAD]]), PREFETCH(parent[order[i + LOOKAHEAD]]);
        if (!marks[order[i]]) marks[order[i]] = marks[parent[order[i]]];
    }
    return true;
}

/* Frees the `dying` objects, and all whose `counts` that brings to zero. A possible edge gives up a reference only
 * while its target has `unexplained` ones.
 */
bool free_by_counts(const struct graph *graph, const bool *owning, const bool *possible, int32_t *counts,
                    int32_t *unexplained, const bool *dying, bool *freed) {
    FREED_ON_RETURN uint32_t *queue = allocate_zeroed(graph->count, sizeof *queue);
    if (!queue) return false;
    size_t tail = 0;
    for (uint32_t object = 0; object < graph->count; object++)
        if (dying[object]) freed[queue[tail++] = object] = true;
    for (size_t head = 0; head < tail; head++)
        FOR_EACH_EDGE(edge, graph, queue[head]) {
            uint32_t target = graph->edge_target[edge], label = graph->edge_label[edge];
            if (!owning[label] && !(possible[label] && unexplained[target] > 0 && unexplained[target]--)) continue;
            if (--counts[target] == 0 && !freed[target]) freed[queue[tail++] = target] = true;
        }
    return true;
}

static inline bool is_inside(const uint32_t *group, const bool *is_holder, uint32_t object) {
    return group[object] && !is_holder[object];
}

static inline void share(struct queue *shared, uint8_t *is_own, uint32_t object) {
    if (is_own[object]) enqueue(shared, object);
    is_own[object] = false;
}

/* A group is some holders and all that is below them in the tree of paths; 0 is no group. An edge with a chosen label
 * from outside the group is a side entrance, and all that it leads to is shared.
 */
bool ungroup_shared(const struct graph *graph, const bool *labels, const uint32_t *parent_edge, const bool *is_holder,
                    uint32_t *group) {
    FREED_ON_RETURN uint32_t *objects = allocate_zeroed(graph->count, sizeof *objects);
    FREED_ON_RETURN uint8_t *is_own = allocate_zeroed(graph->count, 1);
    if (!objects || !is_own) return false;
    memset(is_own, true, graph->count);
    struct queue shared = {.objects = objects};
    /* Neighbours are mostly in one group, and their edges can then be taken in one loop. */
    for (uint32_t start = 0, end; start < graph->count; start = end) {
        uint32_t own = group[start];
        for (end = start + 1; end < graph->count && group[end] == own;) end++;
        for (uint32_t edge = graph->edge_start[start], last = graph->edge_start[end]; edge < last; edge++) {
            uint32_t target = graph->edge_target[edge];
            if (group[target] != own && labels[graph->edge_label[edge]] && is_inside(group, is_holder, target))
                share(&shared, is_own, target);
        }
    }
    for (struct batch batch; take_batch(graph, &shared, SIZE_MAX, is_own, &batch);) {
        for (size_t i = 0; i < batch.count; i++) PREFETCH(group[batch.target[i]]), PREFETCH(is_holder[batch.target[i]]);
        for (size_t i = 0; i < batch.count; i++) {
            uint32_t target = batch.target[i];
            if ((labels[batch.label[i]] && is_inside(group, is_holder, target)) || parent_edge[target] == batch.edge[i])
                share(&shared, is_own, target);
        }
    }
    for (uint32_t object = 0; object < graph->count; object++) group[object] *= is_own[object];
    return true;
}
