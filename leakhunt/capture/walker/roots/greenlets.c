/* greenlet's structs differ between its versions, so none is read here: the getter of gr_frame is asked instead. */
#include "greenlets.h"

#include "frames.h"
#include "objects/dicts.h"
#include "objects/walk.h"
#include "runtime/sandbox.h"
#include "tracked.h"

/* PyGetSetDef, which the stable ABI fixes. In a type, the pointer to these follows the one to its members. */
struct property { const char *name; address (*get)(address, void *); void *set; const char *doc; void *closure; };
#define TYPE_PROPERTIES (L.type_members + 8)

static address greenlet_class;
static const struct property *top_frame;
static struct vector suspended;
static struct table innermost_frames; /* by greenlet */

static void note_if_suspended(address greenlet) {
    address frame = top_frame->get(greenlet, top_frame->closure);
    if (!frame) return target.PyErr_Clear();
    /* It is None, or has another reference for as long as the greenlet is suspended. */
    target.Py_DecRef(frame);
    if (plan_of(frame)->form != FORM_FRAME) return;
    if (L.minor >= 11) frame = WORD(frame, L.frame_object_frame);
    if (!frame_code(frame)) return;
    vector_push(&suspended, greenlet);
    table_put(&innermost_frames, greenlet, frame);
}

static void note_if_greenlet(address object, enum place place __attribute__((unused))) {
    address type = type_of(object);
    while (type && type != greenlet_class) type = WORD(type, L.type_base);
    if (type) guarded(note_if_suspended, object);
}

void find_suspended_greenlets(address modules, address collector) {
    address module = dict_lookup(modules, "greenlet");
    if (!module || plan_of(module)->form != FORM_MODULE) return;
    greenlet_class = dict_lookup(WORD(module, L.module_dict), "greenlet");
    if (!greenlet_class || plan_of(greenlet_class)->form != FORM_TYPE) return;
    if (!same_text((const char *)WORD(greenlet_class, L.type_name), "greenlet.greenlet")) return;
    for (top_frame = (void *)WORD(greenlet_class, TYPE_PROPERTIES); top_frame && top_frame->name; top_frame++)
        if (same_text(top_frame->name, "gr_frame")) return for_each_tracked_object(collector, note_if_greenlet);
}

static int64_t greenlet_size(void) { return NUMBER(greenlet_class, L.type_basicsize); }

void refer_to_suspended_greenlets(void) {
    for (size_t i = 0; i < suspended.count; i++)
        refer_to_pseudo_object(pseudo(suspended.items[i]), spelled(EDGE_ROOT, NAME_GREENLET));
}

void send_suspended_greenlets(void) {
    uint32_t type = suspended.count ? send_pseudo_type(NAME_SUSPENDED_GREENLET) : 0;
    for (size_t i = 0; i < suspended.count; i++) {
        address greenlet = suspended.items[i];
        list_suspended_frames(table_get(&innermost_frames, greenlet));
        refer_to_listed_frames();
        refer(greenlet, spelled(EDGE_ROOT, NAME_GREENLET_OBJECT));
        /* This leads to the copy of its C stack. */
        scan_for_blocks(greenlet + OBJECT_HEAD, greenlet + greenlet_size());
        send_pseudo_object(pseudo(greenlet), type);
        send_listed_frames();
    }
}

int64_t describe_if_suspended_greenlet(address object) {
    address innermost = table_get(&innermost_frames, object);
    if (!innermost) return OBJECT_HEAD;
    refer_to_pseudo_object(pseudo(object), unnamed(EDGE_FRAME));
    list_suspended_frames(innermost);
    expect_contents_of_listed_frames();
    return greenlet_size();
}
