/* Written by tools/generate_headers.py. To change it, edit the Python that each part names, and run that. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* leakhunt.heap.snapshot.Place */
enum place {
    PLACE_FROZEN = 3,
    PLACE_UNTRACKED = 4,
    PLACE_PSEUDO = 5,
    PLACE_NATIVE = 6,
};

/* leakhunt.heap.graph.tiers.Tier */
enum tier {
    TIER_USER_MODULES = 0,
    TIER_LIBRARY_MODULES = 1,
    TIER_PASSING = 2,
    TIER_THREADS = 3,
    TIER_INCIDENTAL = 4,
    TIER_USERS_POINTERS = 5,
    TIER_POSSIBLE = 6,
    TIER_IN_BUFFERS = 7,
    TIER_STACKS = 8,
    TIER_INTERNED = 9,
    TIER_NEVER = 10,
};

/* leakhunt.heap.snapshot */
#define ROOT (0)

/* leakhunt.heap.graph.paths */
#define NO_EDGE (4294967295)
#define UNOWNED (4294967294)
#define GARBAGE (4294967293)

/* leakhunt.heap.graph.shapes */
#define SAME_SHAPE (0)
#define NAMED (1)

/* leakhunt.heap.graph.kernels.Shape */
struct shape {
    uint64_t key;
    uint64_t step;
    uint32_t parent;
    uint32_t depth;
    uint32_t unnamed_run;
    uint32_t holder_type;
    uint32_t first_object;
    uint32_t last_object;
    int64_t entries;
    int64_t objects;
    int64_t bytes;
    int64_t references;
};

/* leakhunt.heap.graph.kernels.Graph */
struct graph {
    uint32_t count;
    const uint32_t *edge_start;
    const uint32_t *edge_target;
    const uint32_t *edge_label;
};
