#include "tracked.h"

#include "allocators/mimalloc.h"
#include "objects/prefetch.h"
#include "runtime/output.h"
#include "runtime/sandbox.h"
#include "signposts.h"

static void (*action)(address object, enum place place);
static struct signposts signposts[PLACE_FROZEN + 1];

/* A free-threaded build has one generation. */
static void act_if_tracked(address object) {
    if (has_gc_bit(object, L.bit_tracked)) action(object, has_gc_bit(object, L.bit_frozen) ? PLACE_FROZEN : 0);
}

static address list_of(address collector, int place) {
    return collector + (place == PLACE_FROZEN ? L.gc_permanent : L.gc_generations + place * L.sizeof_generation);
}

static void act_along(address list, enum place place) {
    address batch[BATCH_SIZE], head = neighbour(list, NEXT);
    for (size_t passed = 0, count; head != list; passed += count) {
        scout_ahead(&signposts[place], passed);
        for (count = 0; count < BATCH_SIZE && head != list; head = neighbour(head, NEXT))
            batch[count++] = head + GC_HEAD;
        if (count == BATCH_SIZE) prefetch_referents(batch);
        for (size_t i = 0; i < count; i++) action(batch[i], place);
    }
}

void for_each_tracked_object(address collector, void (*act)(address object, enum place place)) {
    action = act;
    if (L.is_free_threaded) return for_each_collectable_slot(act_if_tracked);
    /* Oldest first, which is close to the order of allocation and so to the order in memory. */
    for (int place = PLACE_FROZEN; place >= 0; place--) act_along(list_of(collector, place), place);
}

/* The last links that have been met from each end of a list. They outlast a fault. */
static volatile address front, back;
static struct signposts *posts; /* of that list */

/* Each step fails where the ends join, at a link that has been met before, or with a fault. */
static bool step_forwards(address list) {
    address head = neighbour(front, NEXT);
    if (head == back || head == list) return false;
    prefetch(*(volatile address *)(head + NEXT));
    return meet(head + GC_HEAD) && (front = head);
}

static bool step_backwards(address list) {
    address head = neighbour(back, PREVIOUS);
    if (head == front || head == list) return false;
    prefetch(*(volatile address *)(head + PREVIOUS));
    return meet(head + GC_HEAD) && (back = head);
}

/* Not so in a collection, when backward links hold counts, nor for an object that is halfway off its list. */
static bool is_linked_both_ways(address head) { return neighbour(neighbour(head, PREVIOUS), NEXT) == head; }

/* Nearly every link is a cache miss, and two take no longer than one. */
static void meet_from_both_ends(address list) {
    for (size_t steps = 0; step_forwards(list); steps++) {
        if (!is_linked_both_ways(back) || !is_linked_both_ways(neighbour(back, PREVIOUS))) return;
        if (!step_backwards(list)) return;
        leave_signposts(posts, steps, front, back);
    }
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
    for (int place = PLACE_FROZEN; place >= 0; place--) {
        posts = &signposts[place];
        meet_and_mend(list_of(collector, place));
    }
}
