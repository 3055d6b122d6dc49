/* Sends objects and their edges. An object's edges go first; sending the object closes them. */
#pragma once
#include "types.h"

/* An identity for the pseudo-object that stands for a struct, which no object or block at that address can have. */
static inline address pseudo(address structure) { return structure | 1ul << 62; }

/* Sends an edge to an object, and sees to it that the object is walked too. */
void refer(address object, label full);
void refer_to_pseudo_object(address identity, label full);
void send_pseudo_object(address identity, uint32_t type);
void send_native_block(address block, uint32_t type, int64_t size);

/* Names a reference that tp_traverse may go on to report. With OWNS in `flags`, it is sent even if not reported;
 * with BORROWED, it is known to own nothing.
 */
#define BORROWED 8
void expect(address object, label name, int flags);

/* Sends as possible edges the words that point to an object or into the heap, but for those already sent. */
void scan(address start, address end, address skipped_word);
/* The same for raw data, where a word is trusted to be nothing. */
void scan_for_blocks(address start, address end);

/* Walks an object, and then whatever it leads to that is on none of the collector's lists. */
void walk(address object, enum place place);
void walk_waiting_objects(void);
