#include "signposts.h"

#include "objects/cpython.h"
#include "objects/prefetch.h"

#define LINKS_PER_SIGNPOST 16 /* which takes half a byte for each object */
#define SCOUTS 16 /* about as many misses as a processor can have under way */

void leave_signposts(struct signposts *posts, size_t steps, address front, address back) {
    if (steps % LINKS_PER_SIGNPOST) return;
    vector_push(&posts->from_front, front);
    vector_push(&posts->from_back, back);
}

void scout_ahead(const struct signposts *posts, size_t passed) {
    if (passed % (SCOUTS * LINKS_PER_SIGNPOST)) return;
    size_t half = posts->from_front.count, count = 0;
    address scouts[SCOUTS];
    for (size_t post = passed / LINKS_PER_SIGNPOST; post < 2 * half && count < SCOUTS; post++)
        scouts[count++] = post < half ? posts->from_front.items[post] : posts->from_back.items[2 * half - 1 - post];
    for (int step = 0; step < LINKS_PER_SIGNPOST; step++)
        for (size_t i = 0; i < count; i++) {
            prefetch(scouts[i] = neighbour(scouts[i], NEXT));
            prefetch(scouts[i] + CACHE_LINE);
        }
}
