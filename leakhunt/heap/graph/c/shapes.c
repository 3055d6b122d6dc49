/* Groups objects by the shape of their path. See shapes.py. */
#include "graph.h"

#define DEPTH_LIMIT 64
#define UNNAMED_RUN_LIMIT 6
#define LARGEST_FIRST_CAPACITY (1 << 20) /* transitions, which take 16 MB */

struct grouping {
    struct shape *shapes;
    size_t count, capacity, objects;
    struct transition { uint64_t key; uint32_t shape; } *transitions;
    size_t transition_count, transition_capacity;
};

static inline uint64_t extend(uint64_t key, uint64_t step) {
    key = (key ^ key >> 29 ^ step) * 0x9e3779b97f4a7c15;
    return (key ^ key >> 32) | 1;
}

bool hash_texts(uint64_t count, const int64_t *ends, const uint8_t *bytes, uint64_t *hashes) {
    for (int64_t text = 0, at = 0; text < (int64_t)count; text++)
        for (hashes[text] = 1; at < ends[text]; at++) hashes[text] = extend(hashes[text], (uint64_t)bytes[at] << 1);
    return true;
}

static inline struct transition *transition_for(const struct grouping *grouping, uint64_t key) {
    for (size_t at = key >> 1;; at++) {
        struct transition *transition = &grouping->transitions[at & (grouping->transition_capacity - 1)];
        if (!transition->key || transition->key == key) return transition;
    }
}

/* A real heap has a shape for up to every other object. Starting near that saves most of the rehashing. */
static size_t first_capacity(size_t objects) {
    size_t capacity = 4096;
    while (capacity < objects && capacity < LARGEST_FIRST_CAPACITY) capacity *= 2;
    return capacity;
}

static bool make_room(struct grouping *grouping) {
    if (grouping->count == grouping->capacity) {
        struct shape *shapes =
            realloc(grouping->shapes, (grouping->capacity = 2 * grouping->capacity + 1024) * sizeof *shapes);
        if (!shapes) return false;
        grouping->shapes = shapes;
    }
    if (2 * grouping->transition_count < grouping->transition_capacity) return true;
    FREED_ON_RETURN struct transition *old = grouping->transitions;
    size_t old_capacity = grouping->transition_capacity;
    grouping->transition_capacity = old_capacity ? 2 * old_capacity : first_capacity(grouping->objects);
    if (!(grouping->transitions = allocate_zeroed(grouping->transition_capacity, sizeof *old))) return false;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].key) *transition_for(grouping, old[i].key) = old[i];
    return true;
}

/* A path that takes the same attribute of the same class twice is going round a chain or down a tree, and returns to
 * the shape that it had the first time.
 */
static uint32_t earlier_shape(const struct shape *shapes, uint32_t from, uint64_t step, uint32_t holder_type) {
    if (shapes[from].depth == DEPTH_LIMIT) return from;
    if (!(step & NAMED)) return shapes[from].unnamed_run == UNNAMED_RUN_LIMIT ? from : NONE;
    for (uint32_t shape = from; shape != ROOT; shape = shapes[shape].parent)
        if (shapes[shape].step == step && shapes[shape].holder_type == holder_type) return shape;
    return NONE;
}

static uint32_t take_step(struct grouping *grouping, uint32_t from, uint64_t step, const uint32_t *holder_type,
                          uint32_t object) {
    uint64_t key = extend(grouping->shapes[from].key, step);
    struct transition *known = transition_for(grouping, key);
    if (known->key) return known->shape;
    uint32_t shape = earlier_shape(grouping->shapes, from, step, *holder_type);
    if (shape == NONE) {
        const struct shape *parent = &grouping->shapes[from];
        grouping->shapes[shape = grouping->count++] = (struct shape){
            .key = key, .step = step, .parent = from, .depth = parent->depth + 1, .holder_type = *holder_type,
            .unnamed_run = step & NAMED ? 0 : parent->unnamed_run + 1, .first_object = object,
        };
    }
    *known = (struct transition){key, shape};
    grouping->transition_count++;
    return make_room(grouping) ? shape : NONE;
}

struct tree { const uint32_t *order, *parent, *parent_edge; };
struct steps { const uint64_t *by_label, *by_unowned_type; uint64_t garbage; };

static inline uint64_t step_to(const struct graph *graph, const struct tree *tree, const struct steps *steps,
                               const uint32_t *type, uint32_t object) {
    uint32_t edge = tree->parent_edge[object];
    if (edge < GARBAGE) return steps->by_label[graph->edge_label[edge]];
    return edge == UNOWNED ? steps->by_unowned_type[type[object]] : steps->garbage;
}

static inline void prefetch_tree(const struct graph *graph, const struct tree *tree, const uint32_t *shape_of,
                                 uint32_t position) {
    if (position + LOOKAHEAD >= graph->count) return;
    uint32_t object = tree->order[position + LOOKAHEAD];
    PREFETCH(tree->parent[object]), PREFETCH(tree->parent_edge[object]), PREFETCH(shape_of[object]);
    uint32_t edge = tree->parent_edge[tree->order[position + LOOKAHEAD / 2]];
    if (edge < GARBAGE) PREFETCH(graph->edge_label[edge]);
}

/* Returns the shapes, for free_shapes, or NULL when out of memory. */
struct shape *find_shapes(const struct graph *graph, const uint32_t *order, const uint32_t *parent,
                          const uint32_t *parent_edge, const uint64_t *label_steps, const uint64_t *type_steps,
                          uint64_t garbage_step, const bool *is_item, const uint32_t *type, const int64_t *size,
                          uint32_t *shape_of, uint64_t *shape_count) {
    const struct tree tree = {order, parent, parent_edge};
    const struct steps steps = {label_steps, type_steps, garbage_step};
    struct grouping grouping = {.objects = graph->count};
    bool fine = make_room(&grouping);
    if (fine) grouping.shapes[shape_of[ROOT] = grouping.count++] = (struct shape){.key = 1, .entries = 1};
    for (uint32_t i = 1; fine && i < graph->count; i++) {
        prefetch_tree(graph, &tree, shape_of, i);
        uint32_t object = order[i], holder = parent[object], number = shape_of[holder];
        uint64_t step = step_to(graph, &tree, &steps, type, object);
        if (step != SAME_SHAPE) {
            /* An attribute's holder is the instance, whether or not it keeps its attributes in a dict. */
            if (step & NAMED && holder != ROOT && step_to(graph, &tree, &steps, type, holder) == SAME_SHAPE)
                holder = parent[holder];
            number = take_step(&grouping, number, step, &type[holder], object);
            if (!(fine = number != NONE)) break;
            grouping.shapes[number].entries++;
            grouping.shapes[number].last_object = object;
        }
        shape_of[object] = number;
    }
    for (uint32_t object = 0; fine && object < graph->count; object++) {
        struct shape *shape = &grouping.shapes[shape_of[object]];
        shape->objects++;
        shape->bytes += size[object];
        FOR_EACH_EDGE(edge, graph, object) shape->references += is_item[graph->edge_label[edge]];
    }
    free(grouping.transitions);
    if (!fine) free(grouping.shapes);
    *shape_count = grouping.count;
    return fine ? grouping.shapes : NULL;
}

void free_shapes(struct shape *shapes) { free(shapes); }

/* Fills in each key that is 0 from its parent's, as if the shapes above it had had those keys. */
bool derive_keys(uint64_t count, const struct shape *shapes, uint64_t *keys) {
    for (uint64_t i = 1; i < count; i++)
        if (!keys[i]) keys[i] = extend(keys[shapes[i].parent], shapes[i].step);
    return true;
}
