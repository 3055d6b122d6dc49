/* Strongly connected components, by Tarjan's algorithm. */
#include "graph.h"

/* Among the `chosen` objects, along chosen labels. They are numbered from 1, each before those that lead to it. */
bool find_components(const struct graph *graph, const bool *labels, const bool *chosen, uint32_t *component) {
    struct visit { uint32_t object, number, next_edge; };
    FREED_ON_RETURN struct visit *path = allocate_zeroed(graph->count, sizeof *path);
    FREED_ON_RETURN uint32_t *low = allocate_zeroed(graph->count, 4), *open = allocate_zeroed(graph->count, 4);
    if (!path || !low || !open) return false;
    uint32_t visited = 0, components = 0, depth = 0, open_count = 0;

#define ENTER(entered) \
    (path[depth++] = (struct visit){entered, low[entered] = ++visited, graph->edge_start[entered]}, \
     open[open_count++] = entered)
    for (uint32_t start = 0; start < graph->count; start++) {
        if (chosen[start] && !low[start]) ENTER(start);
        while (depth) {
            struct visit *top = &path[depth - 1];
            if (top->next_edge == graph->edge_start[top->object + 1]) {
                if (low[top->object] == top->number)
                    for (components++; !component[top->object];) component[open[--open_count]] = components;
                depth--;
                continue;
            }
            uint32_t target = graph->edge_target[top->next_edge];
            if (labels[graph->edge_label[top->next_edge]] && chosen[target] && !component[target]) {
                /* This edge is looked at again once its target is done. */
                if (!low[target]) { ENTER(target); continue; }
                if (low[target] < low[top->object]) low[top->object] = low[target];
            }
            top->next_edge++;
        }
    }
    return true;
}
