#include "tracked.h"

#include "allocators/mimalloc.h"

static void (*action)(address object, enum place place);

/* A free-threaded build has one generation. */
static void act_if_tracked(address object) {
    if (has_gc_bit(object, L.bit_tracked)) action(object, has_gc_bit(object, L.bit_frozen) ? PLACE_FROZEN : 0);
}

void for_each_tracked_object(address collector, void (*act)(address object, enum place place)) {
    action = act;
    if (L.is_free_threaded) return for_each_collectable_slot(act_if_tracked);
    /* Oldest first, which is close to the order of allocation and so to the order in memory. */
    for (int place = PLACE_FROZEN; place >= 0; place--) {
        address list =
            collector + (place == PLACE_FROZEN ? L.gc_permanent : L.gc_generations + place * L.sizeof_generation);
        for (address head = WORD(list, 0) & ~GC_FLAG_BITS; head != list; head = WORD(head, 0) & ~GC_FLAG_BITS)
            act(head + GC_HEAD, place);
    }
}
