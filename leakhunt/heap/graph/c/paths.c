/* The tree of most telling paths: a breadth-first search that admits worse and worse kinds of edge. See paths.py. */
#include <string.h>

#include "queue.h"

enum { UNEXPLAINED = 1, OWNED_ELSEWHERE = 2, MAY_HOLD = 4, IS_PYTHON = 8, IS_BUFFER = 16, RESERVED = 32 }; /* traits */
enum { PLACED = 0, UNSEEN = 0xff }; /* otherwise an object's state says which tier it WAITS_FOR */
#define WAITS_FOR(tier) ((tier) + 1)

/* In pointers. It takes three to get from a tensor to the newest node of its graph, and two for each node after. */
#define HEAD_START 7
/* A block of more bytes than this is a table or a buffer. A table that doubles has a pointer in one word of four at the
 * least. Those in a buffer are often stale, and could take a chain from its owner.
 */
#define LARGEST_STRUCT 4096
#define BYTES_PER_POINTER (4 * 8)

#define FOR_EACH_IN_STATE(object, search, wanted) \
    for (size_t object = 0; (object = next_in_state(search, object, wanted)) < (search)->graph->count; object++)

struct search {
    const struct graph *graph;
    const uint8_t *label_tier, *traits;
    const bool *is_passing; /* by edge, or NULL if none is */
    uint8_t *state;
    uint32_t *parent, *parent_edge;
    struct queue order;
    uint32_t interpreter;
};

/* Most searches find nothing, and memchr finds that out many bytes at a time. */
static inline size_t next_in_state(const struct search *search, size_t from, uint8_t wanted) {
    const uint8_t *found = memchr(search->state + from, wanted, search->graph->count - from);
    return found ? (size_t)(found - search->state) : search->graph->count;
}

static inline void place(struct search *search, uint32_t object) {
    search->state[object] = PLACED;
    enqueue(&search->order, object);
}

/* The tier in which an edge may be taken, now that the search is at `tier`. */
static inline uint8_t tier_needed(const struct search *search, uint8_t tier, const struct batch *batch, size_t i) {
    uint32_t holder = batch->holder[i], edge = batch->edge[i], target = batch->target[i];
    uint8_t needed = search->label_tier[batch->label[i]];
    if (search->traits[target] & RESERVED && search->parent_edge[target] != edge) return TIER_NEVER;
    if (search->is_passing && search->is_passing[edge] && needed <= tier)
        needed = tier < TIER_PASSING ? TIER_PASSING : tier == TIER_THREADS ? TIER_INCIDENTAL : tier;
    /* A stray pointer is no owner of an object whose references are all accounted for. */
    bool is_possible = needed == TIER_POSSIBLE || (needed == TIER_STACKS && holder != ROOT);
    if (is_possible && !(search->traits[target] & UNEXPLAINED)) return TIER_NEVER;
    if (needed != TIER_POSSIBLE) return needed;
    bool is_users = tier <= TIER_THREADS && tier != TIER_LIBRARY_MODULES;
    if (is_users && search->traits[holder] & IS_PYTHON) return TIER_USERS_POINTERS;
    if (search->traits[holder] & IS_BUFFER) return TIER_IN_BUFFERS;
    /* The interpreter's state has stale words too, and what is really its own nothing else leads to. */
    return holder == search->interpreter ? TIER_STACKS : needed;
}

/* Takes the edges of the objects that wait in the order before position `end`. */
static void drain_to(struct search *search, uint8_t tier, size_t end) {
    for (struct batch batch; take_batch(search->graph, &search->order, end, search->state, &batch);) {
        for (size_t i = 0; i < batch.count; i++) {
            uint32_t target = batch.target[i];
            PREFETCH(search->traits[target]), PREFETCH(search->parent[target]), PREFETCH(search->parent_edge[target]);
        }
        for (size_t i = 0; i < batch.count; i++) {
            uint32_t target = batch.target[i];
            uint8_t needed = tier_needed(search, tier, &batch, i), state = search->state[target];
            if (state == PLACED || needed == TIER_NEVER || (needed > tier && WAITS_FOR(needed) >= state)) continue;
            search->parent[target] = batch.holder[i];
            search->parent_edge[target] = batch.edge[i];
            if (needed <= tier) place(search, target);
            else search->state[target] = WAITS_FOR(needed);
        }
    }
}

static void drain(struct search *search, uint8_t tier) { drain_to(search, tier, SIZE_MAX); }

/* The user's object says more about native memory than a library's variable that points to the same place, so it
 * starts ahead. With no limit to that, one stale pointer would give it the whole of a library's own table.
 */
static void give_head_start(struct search *search) {
    for (int hop = 1; hop < HEAD_START; hop++) drain_to(search, TIER_POSSIBLE, search->order.tail);
}

/* Each frame claims all it can before the next one starts, outermost first. Inner frames come and go, and a path
 * through one would be gone in the next snapshot.
 */
static void search_threads(struct search *search) {
    const struct graph *graph = search->graph;
    FOR_EACH_EDGE(root_edge, graph, ROOT) {
        uint32_t thread = graph->edge_target[root_edge];
        if (search->state[thread] != WAITS_FOR(TIER_THREADS)) continue;
        place(search, thread);
        drain(search, TIER_THREADS - 1);
        FOR_EACH_EDGE(edge, graph, thread) {
            uint32_t frame = graph->edge_target[edge];
            if (search->state[frame] == WAITS_FOR(TIER_THREADS)) place(search, frame);
            drain(search, TIER_THREADS);
        }
    }
}

static void search_tier(struct search *search, uint8_t tier) {
    if (tier == TIER_THREADS) search_threads(search);
    FOR_EACH_IN_STATE(object, search, WAITS_FOR(tier)) place(search, object);
    if (tier == TIER_USERS_POINTERS) give_head_start(search);
    else drain(search, tier);
}

/* Hangs from the root what no path reaches, if it has all of `traits`. */
static void adopt(struct search *search, uint8_t traits, uint32_t reason) {
    FOR_EACH_IN_STATE(object, search, UNSEEN) {
        if ((search->traits[object] & traits) != traits) continue;
        search->parent[object] = ROOT;
        search->parent_edge[object] = reason;
        place(search, object);
        if (reason == GARBAGE) drain(search, TIER_IN_BUFFERS);
    }
    drain(search, TIER_IN_BUFFERS);
}

/* An object is owned elsewhere if even the possible edges leave some of its references unexplained. */
bool find_traits(const struct graph *graph, const uint8_t *place, const int64_t *size, const bool *possible,
                 int32_t *unexplained, uint8_t *traits) {
    for (uint32_t object = 0; object < graph->count; object++) {
        int64_t edges = graph->edge_start[object + 1] - graph->edge_start[object];
        bool may_hold = (place[object] < PLACE_UNTRACKED) | (edges > 0);
        bool is_buffer =
            place[object] == PLACE_NATIVE && size[object] > LARGEST_STRUCT && size[object] > edges * BYTES_PER_POINTER;
        traits[object] = (unexplained[object] > 0 ? UNEXPLAINED | OWNED_ELSEWHERE : 0) | may_hold * MAY_HOLD |
                         is_buffer * IS_BUFFER | (place[object] < PLACE_PSEUDO) * IS_PYTHON;
    }
    for (uint32_t edge = 0, end = graph->edge_start[graph->count]; edge < end; edge++)
        if (possible[graph->edge_label[edge]] && --unexplained[graph->edge_target[edge]] <= 0)
            traits[graph->edge_target[edge]] &= ~OWNED_ELSEWHERE;
    return true;
}

/* Where `parent_edge` is set on entry, that is the only way to the object. */
bool find_paths(const struct graph *graph, const uint8_t *label_tier, uint8_t *traits, uint64_t passing_count,
                const int64_t *passing, uint64_t interpreter, uint32_t *parent, uint32_t *parent_edge,
                uint32_t *order) {
    FREED_ON_RETURN uint8_t *state = allocate_zeroed(graph->count, 1);
    FREED_ON_RETURN bool *is_passing = passing_count ? calloc(graph->edge_start[graph->count], 1) : NULL;
    if (!state || (passing_count && !is_passing)) return false;
    memset(state, UNSEEN, graph->count);
    for (uint64_t i = 0; i < passing_count; i++) is_passing[passing[i]] = true;
    for (uint32_t object = 0, count = graph->count; object < count; object++)
        if (parent_edge[object] != NO_EDGE) traits[object] |= RESERVED;
    struct search search = {
        graph, label_tier, traits, is_passing, state, parent, parent_edge, {.objects = order}, interpreter,
    };
    parent[ROOT] = ROOT;
    place(&search, ROOT);
    for (uint8_t tier = 0; tier <= TIER_STACKS; tier++) search_tier(&search, tier);
    adopt(&search, MAY_HOLD | OWNED_ELSEWHERE, UNOWNED);
    adopt(&search, MAY_HOLD | IS_PYTHON, GARBAGE);
    search_tier(&search, TIER_INTERNED);
    while (search.order.tail < graph->count) {
        adopt(&search, 0, UNOWNED);
        search_tier(&search, TIER_STACKS); /* in a damaged file, what was adopted may have such edges */
        search_tier(&search, TIER_INTERNED);
    }
    return true;
}

uint64_t path_length(const uint32_t *parent, uint64_t object) {
    uint64_t length = 0;
    for (; object != ROOT; object = parent[object]) length++;
    return length;
}

/* Writes the path to an object backwards. `chain` has room for its path_length. */
void trace_back(const uint32_t *parent, uint64_t object, uint32_t *chain) {
    for (; object != ROOT; object = parent[object]) *chain++ = object;
}
