/* Written by tools/generate_headers.py. To change it, edit the Python that each part names, and run that. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* leakhunt.capture.walker.protocol.Descriptor */
enum descriptor {
    JOB_READER = 0,
    JOB_WRITER = 1,
    DATA_READER = 2,
    DATA_WRITER = 3,
};

/* leakhunt.capture.walker.protocol.Action */
enum action {
    ACTION_MAP = 0,
    ACTION_UNMAP = 1,
    ACTION_PROTECT = 2,
    ACTION_ADVISE = 3,
    ACTION_POPULATE = 4,
    ACTION_FILL = 5,
    ACTION_REPORT = 6,
};

/* leakhunt.capture.walker.protocol.Role */
enum role {
    ROLE_OTHER = 0,
    ROLE_ANONYMOUS = 1,
    ROLE_STACK = 2,
    ROLE_DATA = 3,
    ROLE_INTERPRETER_DATA = 4,
    ROLE_LIBC_DATA = 5,
};

/* leakhunt.capture.walker.protocol.Outcome */
enum outcome {
    OUTCOME_COMPLETE = 0,
    OUTCOME_NO_SANDBOX = 1,
    OUTCOME_CRASHED = 2,
    OUTCOME_TOO_LARGE = 3,
    OUTCOME_NOT_RUNNING = 4,
};

/* leakhunt.capture.walker.protocol.Question */
enum question {
    QUESTION_FREE_BY_CUTTING = 0,
    QUESTION_LIST_UNREACHABLE = 1,
    QUESTION_PYMALLOC_TABLE = 2,
    QUESTION_MALLINFO = 3,
    QUESTION_TRIM = 4,
    QUESTION_ALLOCATION_STACKS = 5,
    QUESTION_JEMALLOC_TOTAL = 6,
    QUESTION_TCMALLOC_TOTAL = 7,
};

/* leakhunt.heap.graph.cuts.How */
enum cut_how {
    CUT_CLEAR = 0,
    CUT_SET_ITEM = 1,
    CUT_SET_ATTRIBUTE = 2,
    CUT_SET_CELL = 3,
};

/* leakhunt.capture.recipes.Form */
enum form {
    FORM_PLAIN = 0,
    FORM_OPAQUE = 1,
    FORM_STR = 2,
    FORM_BYTES = 3,
    FORM_INT = 4,
    FORM_BYTEARRAY = 5,
    FORM_SEQUENCE = 6,
    FORM_LIST = 7,
    FORM_SET = 8,
    FORM_DEQUE = 9,
    FORM_LRU_CACHE = 10,
    FORM_DICT = 11,
    FORM_TYPE = 12,
    FORM_CODE = 13,
    FORM_FUNCTION = 14,
    FORM_FRAME = 15,
    FORM_GENERATOR = 16,
    FORM_MODULE = 17,
    FORM_WEAKREF = 18,
    FORM_ORDERED_DICT = 19,
};

/* leakhunt.heap.labels.Kind */
enum edge_kind {
    EDGE_OPAQUE = 0,
    EDGE_ITEM = 1,
    EDGE_KEY = 2,
    EDGE_VALUE = 3,
    EDGE_ATTRIBUTE = 4,
    EDGE_NAMESPACE = 5,
    EDGE_CLASS = 6,
    EDGE_CODE = 7,
    EDGE_LOCAL = 8,
    EDGE_CELL = 9,
    EDGE_DEFAULT = 10,
    EDGE_CONTENTS = 11,
    EDGE_FRAME = 12,
    EDGE_MODULE = 13,
    EDGE_ROOT = 14,
    EDGE_INTERNED = 15,
    EDGE_WEAK = 16,
    EDGE_STATIC = 17,
};

/* leakhunt.heap.labels.Flag */
enum edge_flags {
    SEEN = 1,
    OWNS = 2,
    POSSIBLE = 4,
};

/* leakhunt.heap.snapshot.Place */
enum place {
    PLACE_FROZEN = 3,
    PLACE_UNTRACKED = 4,
    PLACE_PSEUDO = 5,
    PLACE_NATIVE = 6,
};

/* leakhunt.heap.snapshot.Use */
enum use {
    USE_OBJECTS = 0,
    USE_PYMALLOC_FREE = 1,
    USE_NATIVE = 2,
    USE_MALLOC_FREE = 3,
    USE_OTHER = 4,
    USE_STACKS = 5,
    USE_MALLOC_BINNED = 6,
    USE_MALLOC_CACHED = 7,
    USE_MALLOC_MAPPED = 8,
    USE_FILES = 9,
    USE_SHARED = 10,
};

/* leakhunt.heap.snapshot */
#define NO_TEXT (-1)
#define IMMORTAL (8)
#define FINALIZED (16)
#define OF_GC_TYPE (32)

/* leakhunt.capture.walker.protocol */
#define SPANS_AHEAD (4)
#define CHUNK_LIMIT (131072)
#define KEEP_ALIVE (-1)
#define CUTS_MADE (0)
#define IS_ARENA (1)
#define IS_SIZE (2)
#define CUT_TAG_BITS (2)

/* leakhunt.capture.walker.protocol */
#define ORDERS (2)
#define SPANS_PER_ORDER (4096)
#define WORKER_LIMIT (4)

/* leakhunt.heap.roots */
#define NAME_THREAD "thread"
#define NAME_GREENLET "greenlet"
#define NAME_GC_GARBAGE "gc.garbage"
#define NAME_GC_CALLBACKS "gc.callbacks"
#define NAME_ATEXIT_CALLBACKS "atexit callbacks"
#define NAME_INTERNED_STRINGS "interned strings"
#define NAME_INTERPRETER "interpreter"
#define NAME_STATIC_DATA "static data"
#define NAME_NATIVE_STACKS "native stacks"
#define NAME_TRACEMALLOC "tracemalloc's tables"
#define NAME_THREAD_LOCALS "thread-local state"
#define NAME_CONTEXT "context"
#define NAME_MERGE_QUEUE "dropped by other threads"
#define NAME_GREENLET_OBJECT "greenlet object"
#define NAME_ROOT_TYPE "root"
#define NAME_RUNNING_FRAME "running frame"
#define NAME_SUSPENDED_GREENLET "suspended greenlet"
#define NAME_ATEXIT_TABLE "atexit table"

/* leakhunt.capture.walker.protocol.Home */
struct home {
    uint64_t start;
    uint64_t end;
    uint64_t image;
    uint64_t image_size;
    uint64_t entry;
};

/* leakhunt.capture.walker.protocol.Order */
struct order {
    int64_t action;
    int64_t argument;
    int64_t workers;
    int64_t span_count;
};

/* leakhunt.capture.walker.protocol.Span */
struct span {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
};

/* leakhunt.capture.walker.protocol.Report */
struct report {
    int64_t error;
    int64_t unread_bytes;
};

/* leakhunt.capture.walker.protocol.Job */
struct job {
    int64_t with_values;
    int64_t with_buffers;
    int64_t stays_for_experiments;
    int64_t tolerates_damage;
    int64_t has_gaps;
    int64_t requires_running;
    uint64_t thread_state;
    uint64_t thread_pointer;
    uint64_t thread_stack;
    int64_t pool_size;
    int64_t arena_size;
    int64_t has_glibc_malloc;
    uint64_t heap_start;
    uint64_t heap_end;
    uint64_t lowest_heap;
    uint64_t highest_heap;
    int64_t recipe_count;
    int64_t mapping_count;
    int64_t shared_count;
    int64_t register_count;
};

/* leakhunt.capture.walker.protocol.RecipeField */
struct recipe_field {
    int64_t offset;
    int64_t kind;
    char name[32];
};

/* leakhunt.capture.walker.protocol.RecipeCondition */
struct recipe_condition {
    int64_t pointer;
    int64_t offset;
    int64_t mask;
    int64_t value;
};

/* leakhunt.capture.walker.protocol.RecipeArray */
struct recipe_array {
    int64_t data;
    int64_t rank;
    int64_t shape;
    struct recipe_condition is_owned;
    struct recipe_condition holds_objects;
    int64_t strides;
    struct recipe_condition holds_records;
};

/* leakhunt.capture.walker.protocol.Recipe */
struct recipe {
    char type_name[64];
    int64_t form;
    int64_t has_true_sizeof;
    struct recipe_field fields[8];
    struct recipe_array array;
};

/* leakhunt.capture.walker.protocol.Mapping */
struct mapping {
    uint64_t start;
    uint64_t end;
    int64_t role;
    uint64_t live_from;
};

/* leakhunt.capture.walker.protocol.ChunkHeader */
struct chunk_header {
    uint32_t column;
    uint32_t size;
};

/* leakhunt.capture.walker.protocol.Request */
struct request {
    int64_t question;
    uint64_t function;
    int64_t size;
};

/* leakhunt.capture.walker.protocol.Cut */
struct cut {
    int64_t how;
    uint64_t holder;
    uint64_t key;
    char name[104];
};

/* leakhunt.capture.walker.protocol.SENT */
enum column {
    COLUMN_ADDRESS,
    COLUMN_SIZE,
    COLUMN_TYPE,
    COLUMN_REFCOUNT,
    COLUMN_FLAGS,
    COLUMN_EDGE_START,
    COLUMN_EDGE_TARGET,
    COLUMN_EDGE_LABEL,
    COLUMN_LABELS,
    COLUMN_TYPES,
    COLUMN_MODULES,
    COLUMN_SLACK,
    COLUMN_BOUNDS,
    COLUMN_CALLS,
    COLUMN_VALUES,
    COLUMN_CODES,
    COLUMN_BUFFERS,
    COLUMN_ARENAS,
    COLUMN_POOLS,
    COLUMN_FREE_BLOCKS,
    COLUMN_FOOTPRINT,
    COLUMN_CODE_NAMES,
    COLUMN_CODE_BYTES,
    COLUMN_TEXT_ENDS,
    COLUMN_TEXT_BYTES,
    COLUMN_INTEGERS,
    COLUMN_COLLECTOR,
    COLUMN_STATIC_WORDS,
    COLUMN_ANSWER,
    COLUMN_PAUSE_ADDRESS,
    COLUMN_OUTCOME,
    COLUMN_COUNT
};
typedef uint64_t COLUMN_ADDRESS_ROW[1];
typedef int64_t COLUMN_SIZE_ROW[1];
typedef uint32_t COLUMN_TYPE_ROW[1];
typedef uint32_t COLUMN_REFCOUNT_ROW[1];
typedef uint8_t COLUMN_FLAGS_ROW[1];
typedef uint32_t COLUMN_EDGE_START_ROW[1];
typedef uint64_t COLUMN_EDGE_TARGET_ROW[1];
typedef uint32_t COLUMN_EDGE_LABEL_ROW[1];
typedef int64_t COLUMN_LABELS_ROW[3];
typedef int64_t COLUMN_TYPES_ROW[6];
typedef int64_t COLUMN_MODULES_ROW[3];
typedef int64_t COLUMN_SLACK_ROW[2];
typedef int64_t COLUMN_BOUNDS_ROW[3];
typedef int64_t COLUMN_CALLS_ROW[2];
typedef int64_t COLUMN_VALUES_ROW[2];
typedef int64_t COLUMN_CODES_ROW[15];
typedef int64_t COLUMN_BUFFERS_ROW[2];
typedef int64_t COLUMN_ARENAS_ROW[3];
typedef int64_t COLUMN_POOLS_ROW[6];
typedef uint16_t COLUMN_FREE_BLOCKS_ROW[1];
typedef int64_t COLUMN_FOOTPRINT_ROW[1];
typedef int32_t COLUMN_CODE_NAMES_ROW[1];
typedef uint8_t COLUMN_CODE_BYTES_ROW[1];
typedef int64_t COLUMN_TEXT_ENDS_ROW[1];
typedef uint8_t COLUMN_TEXT_BYTES_ROW[1];
typedef uint64_t COLUMN_INTEGERS_ROW[1];
typedef uint8_t COLUMN_COLLECTOR_ROW[1];
typedef int64_t COLUMN_STATIC_WORDS_ROW[2];
typedef uint64_t COLUMN_ANSWER_ROW[1];
typedef int64_t COLUMN_PAUSE_ADDRESS_ROW[1];
typedef int64_t COLUMN_OUTCOME_ROW[2];
