/* For aarch64. Preloaded, it tags the pointers of glibc's malloc in their top byte, which the processor ignores. */
#include <stddef.h>
#include <sys/prctl.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), __libc_free(void *);

static void *tagged(void *block) {
    static int is_allowed;
    if (!is_allowed) is_allowed = prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0) == 0;
    return block ? (void *)((size_t)block | 5ul << 56) : NULL;
}

static void *plain(void *block) { return (void *)((size_t)block << 8 >> 8); }

void *malloc(size_t size) { return tagged(__libc_malloc(size)); }
void *calloc(size_t count, size_t size) { return tagged(__libc_calloc(count, size)); }
void *realloc(void *block, size_t size) { return tagged(__libc_realloc(plain(block), size)); }
void free(void *block) { __libc_free(plain(block)); }
