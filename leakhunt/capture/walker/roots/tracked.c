#include "tracked.h"

#include "allocators/mimalloc.h"
#include "runtime/address_set.h"
#include "runtime/output.h"
#include "runtime/sandbox.h"

enum { NEXT = 0, PREVIOUS = 8 };
#define YOUNG 0

static void (*action)(address object, enum place place);
static enum place current_place;
/* Collections shuffle the older lists, so that nearly every link is a cache miss. Their objects are noted once, and
 * then taken in the order of memory. The young ones keep their own order, on which a collection's result can depend.
 */
static struct address_set older[PLACE_FROZEN + 1];

/* A free-threaded build has one generation. */
static void act_if_tracked(address object) {
    if (has_gc_bit(object, L.bit_tracked)) action(object, has_gc_bit(object, L.bit_frozen) ? PLACE_FROZEN : 0);
}

static address list_of(address collector, int place) {
    return collector + (place == PLACE_FROZEN ? L.gc_permanent : L.gc_generations + place * L.sizeof_generation);
}

static address neighbour(address head, int direction) { return WORD(head, direction) & ~GC_FLAG_BITS; }

static void act_in_current_place(address object) { action(object, current_place); }

void for_each_tracked_object(address collector, void (*act)(address object, enum place place)) {
    action = act;
    if (L.is_free_threaded) return for_each_collectable_slot(act_if_tracked);
    for (current_place = PLACE_FROZEN; current_place > YOUNG; current_place--)
        for_each_address(&older[current_place], act_in_current_place);
    address young = list_of(collector, YOUNG);
    for (address head = neighbour(young, NEXT); head != young; head = neighbour(head, NEXT)) {
        __builtin_prefetch((void *)neighbour(head, NEXT));
        act_in_current_place(head + GC_HEAD);
    }
}

static bool meet_member(address head) {
    if (!meet(head + GC_HEAD)) return false;
    if (current_place != YOUNG) add_address(&older[current_place], head + GC_HEAD);
    return true;
}

/* The last links that have been met from each end of a list. They outlast a fault. */
static volatile address front, back;

/* Each step fails where the ends join, at a link that has been met before, or with a fault. */
static bool step_forwards(address list) {
    address head = neighbour(front, NEXT);
    if (head == back || head == list) return false;
    __builtin_prefetch(*(void *volatile *)(head + NEXT));
    return meet_member(head) && (front = head);
}

static bool step_backwards(address list) {
    address head = neighbour(back, PREVIOUS);
    if (head == front || head == list) return false;
    __builtin_prefetch(*(void *volatile *)(head + PREVIOUS));
    return meet_member(head) && (back = head);
}

/* Not so in a collection, when backward links hold counts, nor for an object that is halfway off its list. */
static bool is_linked_both_ways(address head) { return neighbour(neighbour(head, PREVIOUS), NEXT) == head; }

/* Nearly every link is a cache miss, and two take no longer than one. */
static void meet_from_both_ends(address list) {
    while (step_forwards(list) && is_linked_both_ways(back) && is_linked_both_ways(neighbour(back, PREVIOUS)) &&
           step_backwards(list)) {}
}

static void meet_forwards(address list) { while (step_forwards(list)) {} }
static void meet_backwards(address list) { while (step_backwards(list)) {} }

/* A list is broken if a thread was stopped as it changed it, or if a core has lost a part. Its two ends are joined. */
static void meet_and_mend(address list) {
    front = back = list;
    guarded(meet_from_both_ends, list);
    guarded(meet_forwards, list);
    if (neighbour(front, NEXT) == back) return;
    if (!job.tolerates_damage) give_up(OUTCOME_CRASHED);
    unreadable_objects++;
    guarded(meet_backwards, list);
    WORD(front, NEXT) = back;
    /* The links that were followed backwards must lead the same way forwards. */
    for (address head = list; head != back; head = neighbour(head, PREVIOUS))
        WORD(neighbour(head, PREVIOUS), NEXT) = head;
}

static void mark_as_met(address object, enum place place __attribute__((unused))) { meet(object); }

void meet_tracked_objects(address collector) {
    if (L.is_free_threaded) return for_each_tracked_object(collector, mark_as_met);
    for (int place = PLACE_FROZEN; place >= 0; place--) meet_and_mend(list_of(collector, current_place = place));
}
