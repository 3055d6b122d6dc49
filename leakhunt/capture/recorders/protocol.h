/* Written by tools/generate_headers.py. To change it, edit the Python that each part names, and run that. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* leakhunt.model.pymalloc.trace.Operation */
enum operation {
    OPERATION_MALLOC = 0,
    OPERATION_REALLOC = 1,
    OPERATION_FREE = 2,
    OPERATION_MAP_ARENA = 3,
    OPERATION_UNMAP_ARENA = 4,
};

/* leakhunt.model.pymalloc.trace.AllocatorEvent */
struct allocator_event {
    uint64_t operation;
    uint64_t address;
    uint64_t size;
    uint64_t result;
};

/* leakhunt.model.collector.replay */
#define BIRTH (0)
#define FREE (1)
#define PROBE (2)
#define COLLECT (3)
#define FREEZE (4)

/* leakhunt.model.collector.free_lists */
#define NO_FREE_LIST (0)
#define LONGEST_TUPLE (20)
#define LISTS (21)
#define DICTS (22)
#define METHODS (23)

/* leakhunt.capture.recorders.collector_trace */
#define MAY_COLLECT (1)
#define UNTRACKED (2)
#define GARBAGE (4)
#define DESCRIBED (8)

/* leakhunt.capture.recorders.collector_trace.CollectorLayout */
struct collector_layout {
    int64_t generations[3];
    int64_t thresholds[3];
    int64_t counts[3];
    int64_t enabled;
    int64_t collecting;
    int64_t sizeof_type;
    int64_t waits_for_eval_breaker;
    int64_t reuses_methods;
};

/* leakhunt.capture.recorders.collector_trace.TraceHeader */
struct trace_header {
    uint32_t length;
    bool is_cut_short;
    bool was_disabled;
    uint64_t allocations;
};

/* leakhunt.capture.recorders.collector_trace.Event */
struct event {
    uint8_t what;
    uint8_t which;
    uint8_t flags;
    uint32_t ended;
    uint64_t amount;
};
