#include "tracked.h"

#include "allocators/mimalloc.h"
#include "runtime/output.h"
#include "runtime/sandbox.h"

enum { NEXT = 0, PREVIOUS = 8 };

static void (*action)(address object, enum place place);

/* A free-threaded build has one generation. */
static void act_if_tracked(address object) {
    if (has_gc_bit(object, L.bit_tracked)) action(object, has_gc_bit(object, L.bit_frozen) ? PLACE_FROZEN : 0);
}

static address list_of(address collector, int place) {
    return collector + (place == PLACE_FROZEN ? L.gc_permanent : L.gc_generations + place * L.sizeof_generation);
}

static address neighbour(address head, int direction) { return WORD(head, direction) & ~GC_FLAG_BITS; }

void for_each_tracked_object(address collector, void (*act)(address object, enum place place)) {
    action = act;
    if (L.is_free_threaded) return for_each_collectable_slot(act_if_tracked);
    /* Oldest first, which is close to the order of allocation and so to the order in memory. */
    for (int place = PLACE_FROZEN; place >= 0; place--) {
        address list = list_of(collector, place);
        for (address head = neighbour(list, NEXT); head != list; head = neighbour(head, NEXT))
            act(head + GC_HEAD, place);
    }
}

static int direction;
static volatile address reached; /* the last link that could be read */

/* It ends at the list's own head, at a link that has been met before, or with a fault. */
static void meet_along(address list) {
    for (address head = neighbour(list, direction), next; head != list; reached = head, head = next) {
        next = *(volatile address *)(head + direction) & ~GC_FLAG_BITS;
        if (!meet(head + GC_HEAD)) return;
    }
}

static address last_link_reached(address list, int towards) {
    direction = towards;
    reached = list;
    guarded(meet_along, list);
    return reached;
}

/* A list is broken if a thread was stopped as it changed it, or if a core has lost a part. Its two ends are joined. */
static void meet_and_mend(address list) {
    address before_break = last_link_reached(list, NEXT);
    if (neighbour(before_break, NEXT) == list) return;
    if (!job.tolerates_damage) give_up(OUTCOME_CRASHED);
    unreadable_objects++;
    address after_break = last_link_reached(list, PREVIOUS);
    WORD(before_break, NEXT) = after_break;
    /* The links that were followed backwards must lead the same way forwards. */
    for (address head = list; head != after_break; head = neighbour(head, PREVIOUS))
        WORD(neighbour(head, PREVIOUS), NEXT) = head;
}

static void mark_as_met(address object, enum place place __attribute__((unused))) { meet(object); }

void meet_tracked_objects(address collector) {
    if (L.is_free_threaded) return for_each_tracked_object(collector, mark_as_met);
    for (int place = PLACE_FROZEN; place >= 0; place--) meet_and_mend(list_of(collector, place));
}
