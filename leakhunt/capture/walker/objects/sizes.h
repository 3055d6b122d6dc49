/* The bytes that an object asked its allocator for, with the buffers that are its alone. */
#pragma once
#include "types.h"

int64_t size_of(address object, const struct plan *plan);

/* Notes a buffer as its owner's, so that it is not taken for a native block, and returns `size`. */
int64_t claim(address owner, address buffer, int64_t size);

enum { DOMAIN_OBJECT = 2 };
struct allocator { /* PyMemAllocatorEx */
    void *context, *malloc, *calloc, *realloc;
    void (*free)(void *context, void *block);
};

/* Lets __sizeof__ make its answer without the real allocator, which would write to the heap or call malloc. */
void replace_allocator(address unused);
void restore_allocator(void);
