#include "system.h"

#define CLOCK_MONOTONIC 1

int64_t nanoseconds(void) {
    struct { int64_t seconds, nanoseconds; } now = {0, 0};
    system_call(clock_gettime, CLOCK_MONOTONIC, &now);
    return now.seconds * SECOND + now.nanoseconds;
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
