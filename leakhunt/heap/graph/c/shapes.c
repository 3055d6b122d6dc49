/* Groups objects by the shape of their path. See shapes.py. */
#include "graph.h"

#define BATCH 128
#define DEPTH_LIMIT 64
#define UNNAMED_RUN_LIMIT 6
#define LARGEST_FIRST_CAPACITY (1 << 20) /* transitions, which take 16 MB */

struct grouping {
    struct shape *shapes;
    size_t count, objects;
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

static inline struct transition *first_slot(const struct grouping *grouping, uint64_t key) {
    return &grouping->transitions[key >> 1 & (grouping->transition_capacity - 1)];
}

static inline struct transition *transition_for(const struct grouping *grouping, uint64_t key) {
    for (uint64_t tried = key;; tried += 2) {
        struct transition *transition = first_slot(grouping, tried);
        if (!transition->key || transition->key == key) return transition;
    }
}

/* In a real heap most objects may have a shape of their own. Starting with room for that saves the rehashing. */
static size_t first_capacity(size_t objects) {
    size_t capacity = 4096;
    while (capacity < 2 * objects && capacity < LARGEST_FIRST_CAPACITY) capacity *= 2;
    return capacity;
}

static bool make_room(struct grouping *grouping) {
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

/* For a step that no path has taken from this shape yet. Returns the shape that it leads to, or NONE without memory. */
static uint32_t add_transition(struct grouping *grouping, uint32_t from, uint64_t step, uint32_t holder_type,
                               uint32_t object) {
    uint64_t key = extend(grouping->shapes[from].key, step);
    uint32_t shape = earlier_shape(grouping->shapes, from, step, holder_type);
    if (shape == NONE) {
        const struct shape *parent = &grouping->shapes[from];
        grouping->shapes[shape = grouping->count++] = (struct shape){
            .key = key, .step = step, .parent = from, .depth = parent->depth + 1, .holder_type = holder_type,
            .unnamed_run = step & NAMED ? 0 : parent->unnamed_run + 1, .first_object = object,
        };
    }
    *transition_for(grouping, key) = (struct transition){key, shape};
    grouping->transition_count++;
    return make_room(grouping) ? shape : NONE;
}

struct tree {
    const struct graph *graph;
    const uint32_t *parent, *parent_edge, *type;
    const uint64_t *step_by_label, *step_by_unowned_type;
    uint64_t garbage_step;
};

static inline uint64_t step_to(const struct tree *tree, uint32_t object) {
    uint32_t edge = tree->parent_edge[object];
    if (edge < GARBAGE) return tree->step_by_label[tree->graph->edge_label[edge]];
    return edge == UNOWNED ? tree->step_by_unowned_type[tree->type[object]] : tree->garbage_step;
}

/* An attribute's holder is the instance, whether or not it keeps its attributes in a dict. */
static uint32_t holder_type(const struct tree *tree, uint32_t holder, uint64_t step) {
    bool is_namespace = step & NAMED && holder != ROOT && step_to(tree, holder) == SAME_SHAPE;
    return tree->type[is_namespace ? tree->parent[holder] : holder];
}

/* Gives so many objects their shapes. The first loops only fetch, so that their waits for memory overlap. */
static bool place_batch(struct grouping *grouping, const struct tree *tree, const uint32_t *objects, size_t count,
                        uint32_t *shape_of) {
    uint32_t holders[BATCH];
    uint64_t steps[BATCH];
    for (size_t i = 0; i < count; i++) {
        holders[i] = tree->parent[objects[i]];
        PREFETCH(tree->parent_edge[objects[i]]), PREFETCH(shape_of[objects[i]]);
    }
    for (size_t i = 0; i < count; i++) steps[i] = step_to(tree, objects[i]), PREFETCH(shape_of[holders[i]]);
    for (size_t i = 0; i < count; i++)
        PREFETCH(*first_slot(grouping, extend(grouping->shapes[shape_of[holders[i]]].key, steps[i])));
    for (size_t i = 0; i < count; i++) {
        uint32_t object = objects[i], from = shape_of[object] = shape_of[holders[i]];
        if (steps[i] == SAME_SHAPE) continue;
        const struct transition *known = transition_for(grouping, extend(grouping->shapes[from].key, steps[i]));
        uint32_t shape = known->shape;
        if (!known->key)
            shape = add_transition(grouping, from, steps[i], holder_type(tree, holders[i], steps[i]), object);
        if (shape == NONE) return false;
        grouping->shapes[shape_of[object] = shape].entries++;
        grouping->shapes[shape].last_object = object;
    }
    return true;
}

/* Returns how many shapes there are, or 0 when out of memory. `shape_of` must start as zeroes. */
uint64_t find_shapes(const struct graph *graph, const uint32_t *order, const uint32_t *parent,
                     const uint32_t *parent_edge, const uint64_t *label_steps, const uint64_t *type_steps,
                     uint64_t garbage_step, const bool *is_item, const uint32_t *type, const int64_t *size,
                     uint32_t *shape_of, struct shape *shapes) {
    const struct tree tree = {graph, parent, parent_edge, type, label_steps, type_steps, garbage_step};
    struct grouping grouping = {.shapes = shapes, .objects = graph->count};
    bool fine = make_room(&grouping);
    if (fine) grouping.shapes[shape_of[ROOT] = grouping.count++] = (struct shape){.key = 1, .entries = 1};
    for (size_t start = 1; fine && start < graph->count; start += BATCH)
        fine = place_batch(&grouping, &tree, order + start, LEAST(graph->count - start, BATCH), shape_of);
    for (uint32_t object = 0; fine && object < graph->count; object++) {
        struct shape *shape = &grouping.shapes[shape_of[object]];
        shape->objects++;
        shape->bytes += size[object];
        FOR_EACH_EDGE(edge, graph, object) shape->references += is_item[graph->edge_label[edge]];
    }
    free(grouping.transitions);
    return fine ? grouping.count : 0;
}

/* Fills in each key that is 0 from its parent's, as if the shapes above it had had those keys. */
bool derive_keys(uint64_t count, const struct shape *shapes, uint64_t *keys) {
    for (uint64_t i = 1; i < count; i++)
        if (!keys[i]) keys[i] = extend(keys[shapes[i].parent], shapes[i].step);
    return true;
}
