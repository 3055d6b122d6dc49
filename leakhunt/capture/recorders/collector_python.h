/* What collector.c needs of CPython, declared here so that one build loads into every release. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

enum { PYMEM_DOMAIN_MEM = 1, PYMEM_DOMAIN_OBJ = 2, METH_FASTCALL = 0x80, LINK_FLAGS = 3 };

struct object {
    ssize_t refcount;
    struct type *type;
    ssize_t length;
};

struct type {
    struct object head;
    const char *name;
    ssize_t basic_size, item_size;
    void (*dealloc)(struct object *);
    char rest[512];
};

struct method {
    const char *name;
    void *(*function)(void *, void *const *, ssize_t);
    int flags;
    const char *doc;
};

struct allocator {
    void *context;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
};

/* PyGC_Head, which comes before a collectable object and links it into its generation. */
struct link {
    struct link *next;
    uintptr_t previous; /* with flags in its low bits */
};

extern struct type PyList_Type, PyDict_Type, PyTuple_Type, PyMethod_Type;
extern struct object _Py_NoneStruct;
void *PyMethod_New(void *, void *);
void PyObject_GC_UnTrack(void *);
void PyObject_GC_Del(void *);
void PyMem_GetAllocator(int, struct allocator *);
void PyMem_SetAllocator(int, struct allocator *);
void *PyCFunction_NewEx(struct method *, void *, void *);
void *PyDict_GetItemString(void *, const char *);
void *PyInterpreterState_Get(void);
long PyLong_AsLong(void *);
const char *PyUnicode_AsUTF8(void *);
void *Py_BuildValue(const char *, ...);
/* As of 3.12. Unlike Py_AddPendingCall, it lets any thread make the call. */
int _PyEval_AddPendingCall(void *, int (*)(void *), void *, int) __attribute__((weak));

static void link_after(struct link *first, struct link *second) {
    first->next = second;
    second->previous = (uintptr_t)first | (second->previous & LINK_FLAGS);
}

/* Puts them at the front, so that the oldest objects stay first. */
static void links_move_all(struct link *from, struct link *to) {
    if (from->next == from) return;
    link_after((struct link *)(from->previous & ~(uintptr_t)LINK_FLAGS), to->next);
    link_after(to, from->next);
    link_after(from, from);
}
