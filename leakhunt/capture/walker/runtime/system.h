/* The stub links to nothing, not even libc: this is what it has instead. */
#pragma once
#include <asm/unistd.h>
#include <linux/time.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Hidden symbols need no relocation, so the image runs wherever it is copied. */
#pragma GCC visibility push(hidden)

#include "arch/processor.h"
#include "protocol.h"

#ifndef __NR_close_range
#define __NR_close_range 436
#endif

/* Passed as a spare argument, this tells the stub's own calls from those of the target's code in an experiment. */
#define SANDBOX_KEY 0x6c65616b
#define FIVE_ARGUMENTS(number, a, b, c, d, e, ...) \
    raw_system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), SANDBOX_KEY)
#define system_call(name, ...) FIVE_ARGUMENTS(__NR_##name, __VA_ARGS__, 0, 0, 0, 0, 0)

typedef uint64_t address;
#define FIELD(type, base, offset) (*(type *)((base) + (offset)))
#define WORD(base, offset) FIELD(address, base, offset)
#define NUMBER(base, offset) FIELD(int64_t, base, offset)
#define INT(base, offset) FIELD(int32_t, base, offset)
#define BYTE(base, offset) FIELD(uint8_t, base, offset)
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* What the stub uses from the target. leakhunt looks these names up and writes the addresses into the image. */
#define IMPORTS(X) \
    X(int, pthread_create, (unsigned long *, void *, void *(*)(void *), void *)) \
    X(int, pthread_detach, (unsigned long)) \
    X(int, pthread_mutex_lock, (void *)) \
    X(int, pthread_mutex_unlock, (void *)) \
    X(int, pthread_cond_signal, (void *)) \
    X(int *, __errno_location, (void)) \
    X(int, Py_IsInitialized, (void)) \
    X(int, PyGILState_Ensure, (void)) \
    X(void, PyGILState_Release, (int)) \
    X(address, PyGILState_GetThisThreadState, (void)) \
    X(void, PyMem_SetAllocator, (int, void *)) \
    X(int64_t, PyLong_AsSsize_t, (address)) \
    X(void, PyMem_GetAllocator, (int, void *)) \
    X(void, PyObject_GetArenaAllocator, (void *)) \
    X(void, PyObject_SetArenaAllocator, (void *)) \
    X(int64_t, PyGC_Collect, (void)) \
    X(void, Py_IncRef, (address)) \
    X(void, Py_DecRef, (address)) \
    X(int, PyDict_SetItem, (address, address, address)) \
    X(int, PyObject_GenericSetAttr, (address, address, address)) \
    X(int, PyCell_Set, (address, address)) \
    X(address, PyUnicode_InternFromString, (const char *)) \
    X(void, PyErr_Clear, (void)) \
    X(address, PySys_GetObject, (const char *)) \
    X(address, PyObject_CallNoArgs, (address)) \
    X(char, _PyRuntime, ) \
    X(char, _Py_NoneStruct, ) \
    X(char, PyType_Type, ) \
    X(char, PyDict_Type, )

/* These are NULL in a build with a GIL. */
#define FREE_THREADED_IMPORTS(X) \
    X(void, _PyEval_StopTheWorld, (address)) \
    X(void, _PyEval_StartTheWorld, (address)) \
    X(void, _PyParkingLot_AfterFork, (void)) \
    X(void, PyMutex_Unlock, (address))

/* The fields of the layout that are needed in the target itself, where there is no job yet. */
#define IMPORTED_FIELDS(X) \
    X(runtime_main) X(runtime_threads_lock) X(interpreter_threads) X(thread_next) X(thread_state) X(state_attached) \
    X(thread_eval_breaker) X(breaker_please_stop) X(runtime_gil_holder) X(interpreter_gil_holder) \
    X(interpreter_drop_request)

struct imports {
#define DECLARE(result, name, parameters) result(*name) parameters;
    IMPORTS(DECLARE)
    FREE_THREADED_IMPORTS(DECLARE)
#undef DECLARE
#define DECLARE(name) int64_t name;
    IMPORTED_FIELDS(DECLARE)
#undef DECLARE
    uint64_t page_size, end_of_memory; /* use PAGE_SIZE and END_OF_MEMORY, which are constants where they can be */
};
extern const struct imports target;

static inline address main_interpreter(void) {
    return FIELD(volatile address, (address)target._PyRuntime, target.runtime_main);
}

#define MILLISECOND 1000000l
#define SECOND (1000 * MILLISECOND)
enum { FUTEX_WAIT, FUTEX_WAKE };
int64_t read_clock(int clock); /* in nanoseconds, as all times here are */
static inline int64_t nanoseconds(void) { return read_clock(CLOCK_MONOTONIC); }
void nap(int64_t duration); /* of under a second */

void *memcpy(void *to, const void *from, size_t count);
void *memset(void *to, int byte, size_t count);
size_t text_length(const char *text);
bool same_text(const char *a, const char *b);
