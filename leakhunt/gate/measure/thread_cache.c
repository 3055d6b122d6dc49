/* Fills glibc's thread cache, whose chunks count as in use. Through ctypes this took longer than a quick test does. */
#include <stdlib.h>

/* The cache keeps 7 chunks of each of these sizes, so freeing 8 of each fills it. */
enum { SMALLEST = 24, LARGEST = 1032, STEP = 16, OF_EACH_SIZE = 8 };
/* When a chunk of a cached size is cut from one this large, the rest is too large for the cache. */
enum { UNCUT = 4096 };

void fill_thread_cache(void) {
    for (size_t size = SMALLEST; size <= LARGEST; size += STEP)
        for (int count = 0; count < OF_EACH_SIZE; count++) {
            /* malloc may give a chunk of the next size up, and so leave a gap that hides a small leak. realloc cuts to
             * size. Without `volatile`, the compiler would leave out all three calls.
             */
            void *volatile block = malloc(UNCUT);
            block = realloc(block, size);
            free(block);
        }
}
