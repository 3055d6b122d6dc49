#include "system.h"

int64_t read_clock(int clock) {
    struct { int64_t seconds, nanoseconds; } now = {0, 0};
    system_call(clock_gettime, clock, &now);
    return now.seconds * SECOND + now.nanoseconds;
}

/* It waits on a word that nobody wakes, so that a seccomp filter has one call less to allow. */
void nap(int64_t duration) {
    int64_t timeout[2] = {0, duration};
    system_call(futex, timeout, FUTEX_WAIT, 0, timeout);
}

void *memcpy(void *to, const void *from, size_t count) {
    for (size_t i = 0; i < count; i++) ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memset(void *to, int byte, size_t count) {
    for (size_t i = 0; i < count; i++) ((char *)to)[i] = (char)byte;
    return to;
}

size_t text_length(const char *text) {
    size_t length = 0;
    while (text[length]) length++;
    return length;
}

bool same_text(const char *a, const char *b) {
    while (*a && *a == *b) a++, b++;
    return *a == *b;
}
