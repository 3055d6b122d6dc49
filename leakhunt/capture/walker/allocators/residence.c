#include "residence.h"

#include "runtime/memory.h"

#define WINDOW_PAGES 4096

int64_t footprint[USES_COUNTED];
static struct { address start, end; uint8_t pages[WINDOW_PAGES]; } window;

void forget_residence(void) { window.end = 0; }

static bool is_resident(address at) {
    if (at < window.start || at >= window.end) {
        const struct mapping *mapping = mapping_of(at);
        if (!mapping) return false;
        window.start = at & -PAGE_SIZE;
        window.end = LEAST(window.start + WINDOW_PAGES * PAGE_SIZE, mapping->end);
        /* After malloc_trim the mapping may be shorter. The kernel then fills in what is left of it. */
        memset(window.pages, 0, (window.end - window.start) / PAGE_SIZE);
        system_call(mincore, window.start, window.end - window.start, window.pages);
    }
    return window.pages[(at - window.start) / PAGE_SIZE] & 1;
}

static address end_of_page(address at, address limit) { return LEAST((at | (PAGE_SIZE - 1)) + 1, limit); }

int64_t resident_bytes(address start, address end) {
    int64_t total = 0;
    for (address at = start; at < end; at = end_of_page(at, end))
        total += is_resident(at) ? end_of_page(at, end) - at : 0;
    return total;
}

void for_each_resident_span(address start, address end, void (*act)(address start, address end)) {
    /* Asking would cost more than reading a page or two. */
    if (end - start <= 2 * PAGE_SIZE) return act(start, end);
    for (address at = start; at < end; at = end_of_page(at, end))
        if (is_resident(at)) act(at, end_of_page(at, end));
}
