/* Preloaded into an interpreter, writes down every call to pymalloc from before start-up. The GIL serialises them.
 * It declares the little that it needs of Python's API, which is the same in every supported release. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "protocol.h"

enum domain { DOMAIN_MEM = 1, DOMAIN_OBJECT = 2 }; /* these two share the pools */

struct allocator { /* PyMemAllocatorEx */
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *address, size_t size);
    void (*free)(void *context, void *address);
};

struct arena_allocator { /* PyObjectArenaAllocator */
    void *context;
    void *(*map)(void *context, size_t size);
    void (*unmap)(void *context, void *base, size_t size);
};

static void (*get_allocator)(enum domain, struct allocator *);
static void (*set_allocator)(enum domain, struct allocator *);
static void (*get_arena_allocator)(struct arena_allocator *);
static void (*set_arena_allocator)(struct arena_allocator *);
static void *(*call_object)(void *callable, void *arguments);

static struct allocator real_mem, real_object;
static struct arena_allocator real_arenas;
static FILE *trace;
static uint64_t calls, call_limit;
static bool in_pymalloc; /* from 3.11 the stacks of frames come from the arena allocator too, outside any call */

static void fail(const char *problem, const char *subject)
{
    fprintf(stderr, "the recorder %s %s\n", problem, subject);
    _Exit(1);
}

static void write_event(enum operation operation, void *address, size_t size, void *result)
{
    struct allocator_event event = {
        .operation = operation, .address = (uintptr_t)address, .size = size, .result = (uintptr_t)result,
    };
    fwrite_unlocked(&event, sizeof event, 1, trace);
}

static struct allocator *begin_call(void *context)
{
    in_pymalloc = true;
    return context;
}

static void *end_call(enum operation operation, void *address, size_t size, void *result)
{
    in_pymalloc = false;
    if (++calls > call_limit)
        fail("reached", "its limit of calls");
    write_event(operation, address, size, result);
    return result;
}

static void *hook_malloc(void *context, size_t size)
{
    struct allocator *real = begin_call(context);
    return end_call(OPERATION_MALLOC, NULL, size, real->malloc(real->context, size));
}

static void *hook_calloc(void *context, size_t count, size_t size)
{
    struct allocator *real = begin_call(context);
    return end_call(OPERATION_MALLOC, NULL, count * size, real->calloc(real->context, count, size));
}

static void *hook_realloc(void *context, void *address, size_t size)
{
    struct allocator *real = begin_call(context);
    return end_call(OPERATION_REALLOC, address, size, real->realloc(real->context, address, size));
}

static void hook_free(void *context, void *address)
{
    struct allocator *real = begin_call(context);
    real->free(real->context, address);
    end_call(OPERATION_FREE, address, 0, NULL);
}

static void *hook_map_arena(void *context, size_t size)
{
    void *base = real_arenas.map(context, size);
    if (in_pymalloc)
        write_event(OPERATION_MAP_ARENA, NULL, size, base);
    return base;
}

static void hook_unmap_arena(void *context, void *base, size_t size)
{
    if (in_pymalloc)
        write_event(OPERATION_UNMAP_ARENA, base, size, NULL);
    real_arenas.unmap(context, base, size);
}

static void hook_domain(enum domain domain, struct allocator *real)
{
    get_allocator(domain, real);
    set_allocator(domain, &(struct allocator){real, hook_malloc, hook_calloc, hook_realloc, hook_free});
}

static void *require(void *found, const char *what)
{
    if (!found)
        fail("cannot find", what);
    return found;
}

static void *symbol(const char *name)
{
    return require(dlsym(RTLD_DEFAULT, name), name);
}

static long setting(const char *name)
{
    return atol(require(getenv(name), name));
}

__attribute__((constructor)) static void start_recording(void)
{
    get_allocator = symbol("PyMem_GetAllocator");
    set_allocator = symbol("PyMem_SetAllocator");
    get_arena_allocator = symbol("PyObject_GetArenaAllocator");
    set_arena_allocator = symbol("PyObject_SetArenaAllocator");
    call_object = symbol("PyObject_CallObject");
    call_limit = setting("LEAKHUNT_CALL_LIMIT");
    trace = require(fdopen(setting("LEAKHUNT_TRACE_FD"), "w"), "its output file");

    hook_domain(DOMAIN_MEM, &real_mem);
    hook_domain(DOMAIN_OBJECT, &real_object);
    get_arena_allocator(&real_arenas);
    set_arena_allocator(&(struct arena_allocator){real_arenas.context, hook_map_arena, hook_unmap_arena});
}

uint64_t leakhunt_recorded_calls(void)
{
    return calls;
}

/* Takes `sys._debugmallocstats`. That prints no table under a hook, and Python code between the unhooking and the
 * call would allocate unrecorded, so both happen here. Ends the process. */
void leakhunt_finish_recording(void *debugmallocstats)
{
    set_allocator(DOMAIN_MEM, &real_mem);
    set_allocator(DOMAIN_OBJECT, &real_object);
    set_arena_allocator(&real_arenas);
    if (fflush(trace) || ferror(trace))
        fail("cannot write", "its trace");
    call_object(debugmallocstats, NULL);
    fflush(stderr);
    _Exit(0);
}
