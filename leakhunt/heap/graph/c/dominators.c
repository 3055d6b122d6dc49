/* Immediate dominators, by Lengauer and Tarjan's algorithm with simple path compression.
 *
 * Most objects have one referrer, which is then their dominator. So predecessors are listed only for the edges that
 * the depth-first search does not take. Everything is indexed by depth-first number.
 */
#include "graph.h"

struct search {
    uint32_t *number, *object, *parent; /* an object's number is 0 until it is visited, but for the root's */
    struct other_edge { uint32_t from, next; } *others;
    uint32_t *first_other; /* the head of a number's list in `others`, or 0 */
    size_t other_count;
};

/* An edge holds if its label does, or if it is the best path to its target. */
static void search_depth_first(const struct graph *graph, const bool *labels, const uint32_t *parent_edge,
                               struct search *search, uint32_t *next_edge, uint32_t start, uint32_t *count) {
    uint32_t at = start == ROOT ? 0 : (*count)++;
    search->number[start] = at;
    search->object[at] = start;
    next_edge[at] = graph->edge_start[start];
    for (uint32_t first = at;;) {
        if (next_edge[at] == graph->edge_start[search->object[at] + 1]) {
            if (at == first) return;
            at = search->parent[at];
            continue;
        }
        uint32_t edge = next_edge[at]++, target = graph->edge_target[edge];
        if (target == ROOT || !(labels[graph->edge_label[edge]] || parent_edge[target] == edge)) continue;
        uint32_t known = search->number[target];
        if (known) {
            search->others[++search->other_count] = (struct other_edge){at, search->first_other[known]};
            search->first_other[known] = search->other_count;
        } else {
            uint32_t new = search->number[target] = (*count)++;
            search->object[new] = target;
            search->parent[new] = at;
            next_edge[at = new] = graph->edge_start[target];
        }
    }
}

struct forest { uint32_t *ancestor, *best, *semi; };

/* The number with the least semidominator on the way up from `from`, among those above `limit`, which are linked. */
static uint32_t evaluate(struct forest *forest, uint32_t from, uint32_t limit) {
    uint32_t *ancestor = forest->ancestor, *best = forest->best, below = NONE, at = from;
    if (from <= limit) return from;
    /* Reverse the links on the way up, so that the way down needs no stack. */
    while (ancestor[at] > limit) {
        uint32_t above = ancestor[at];
        ancestor[at] = below;
        below = at;
        at = above;
    }
    while (below != NONE) {
        uint32_t next = ancestor[below];
        if (forest->semi[best[at]] < forest->semi[best[below]]) best[below] = best[at];
        ancestor[below] = ancestor[at];
        at = below;
        below = next;
    }
    return best[from];
}

/* `order` comes back with every object after its dominator. What the paths hang from the root does so here too. */
bool find_dominators(const struct graph *graph, const bool *labels, const uint32_t *path_parent,
                     const uint32_t *parent_edge, uint32_t *dominator, uint32_t *order) {
    uint32_t count = graph->count, visited = 1;
    FREED_ON_RETURN uint32_t *parent = allocate_zeroed(count, 4), *semi = allocate_zeroed(count, 4);
    FREED_ON_RETURN uint32_t *best = allocate_zeroed(count, 4), *idom = allocate_zeroed(count, 4);
    FREED_ON_RETURN struct other_edge *others = allocate_zeroed(graph->edge_start[count], sizeof *others);
    if (!parent || !semi || !best || !idom || !others) return false;
    /* Arrays serve twice. `idom` holds the list heads until each is read; `dominator` holds numbers, then buckets. */
    struct search search = {dominator, order, parent, others, idom, 0};
    search_depth_first(graph, labels, parent_edge, &search, best, ROOT, &visited);
    for (uint32_t object = 1; object < count; object++)
        if (path_parent[object] == ROOT && !search.number[object])
            search_depth_first(graph, labels, parent_edge, &search, best, object, &visited);
    for (uint32_t at = 0; at < count; at++) semi[at] = best[at] = at;
    for (uint32_t object = 1; object < count; object++)
        if (path_parent[object] == ROOT) semi[search.number[object]] = 0;

    uint32_t *bucket = dominator;
    for (uint32_t at = 0; at < count; at++) bucket[at] = 0;
    struct forest forest = {parent, best, semi};
    for (uint32_t at = count; at-- > 0;) {
        for (uint32_t waiting = bucket[at], next; waiting; waiting = next) {
            next = idom[waiting];
            uint32_t least = evaluate(&forest, waiting, at);
            idom[waiting] = semi[least] < at ? least : at;
        }
        if (at == 0) break;
        uint32_t least = semi[at] < parent[at] ? semi[at] : parent[at];
        for (uint32_t other = idom[at]; other; other = others[other].next) {
            uint32_t from = others[other].from, found = from <= at ? from : semi[evaluate(&forest, from, at)];
            if (found < least) least = found;
        }
        semi[at] = least;
        if (least == parent[at]) {
            idom[at] = least;
        } else {
            idom[at] = bucket[least];
            bucket[least] = at;
        }
    }
    for (uint32_t at = 1; at < count; at++) {
        if (idom[at] != semi[at]) idom[at] = idom[idom[at]];
        dominator[order[at]] = order[idom[at]];
    }
    dominator[ROOT] = ROOT;
    return true;
}
