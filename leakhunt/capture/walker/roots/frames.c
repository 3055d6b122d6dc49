#include "frames.h"

#include "objects/code.h"
#include "objects/walk.h"
#include "refcounts.h"
#include "runtime/output.h"
#include "runtime/sandbox.h"

/* From 3.14 a frame's references are tagged: one kind owns no count, and another is a plain integer. */
enum { TAG_BORROWED = 1, TAG_INTEGER = 3, TAG_BITS = 3 };

static address untagged(address reference) { return (reference & TAG_BITS) == TAG_INTEGER ? 0 : reference & ~TAG_BITS; }
static address variable(address frame, int64_t index) { return WORD(frame, L.frame_variables + 8 * index); }

address frame_inside(address object, enum form form) {
    if (L.minor < 11) return form == FORM_FRAME ? object : 0;
    if (form == FORM_GENERATOR) return object + L.generator_frame;
    address frame = WORD(object, L.frame_object_frame);
    return frame && BYTE(frame, L.frame_owner) == L.owner_frame_object ? frame : 0;
}

address frame_code(address frame) {
    /* A finished generator may have left a stale pointer here. */
    address code = frame ? untagged(WORD(frame, L.frame_code)) : 0;
    return looks_like_object(code) && plan_of(code)->form == FORM_CODE ? code : 0;
}

static void expect_reference(address reference, label name) {
    expect(untagged(reference), name, reference & TAG_BORROWED ? BORROWED : 0);
}

/* The slots in use: the variables, and from 3.14 the values on the stack, if the frame has noted its depth. */
static int64_t slots_in_use(address frame, address code) {
    int64_t count = variable_count(code);
    int64_t noted = L.minor < 14 ? 0 : (int64_t)(WORD(frame, L.frame_stack_pointer) - frame - L.frame_variables) / 8;
    return noted < count ? count : LEAST(noted, count + INT(code, L.code_stack_size));
}

void expect_frame_contents(address frame) {
    address code = frame_code(frame);
    if (!code) return;
    int64_t count = variable_count(code);
    if (L.minor >= 11) {
        expect_reference(WORD(frame, L.frame_code), unnamed(EDGE_CODE));
        expect_reference(WORD(frame, L.frame_function), spelled(EDGE_ATTRIBUTE, "f_func"));
    }
    expect(WORD(frame, L.frame_locals), spelled(EDGE_ATTRIBUTE, "f_locals"), 0);
    for (int64_t i = 0; i < count; i++) expect_reference(variable(frame, i), named(EDGE_LOCAL, variable_name(code, i)));
    /* Before 3.11 a running frame is an untracked object, and does not report what is on its stack. */
    address slots = frame + L.frame_variables + 8 * count;
    if (L.minor < 11 && !WORD(frame, -L.sizeof_gc_head)) scan(slots, slots + 8 * INT(code, L.code_stack_size), 0);
    for (int64_t i = count; i < slots_in_use(frame, code); i++)
        expect_reference(variable(frame, i), unnamed(EDGE_OPAQUE));
}

static struct vector stack; /* innermost first */
static bool is_suspended;

/* Later owners mark where C called into Python; such a frame has no variables. */
static bool has_variables(address frame) {
    return L.minor < 11 || (BYTE(frame, L.frame_owner) < L.owner_frame_object && frame_code(frame));
}

void list_running_frames(address thread) {
    is_suspended = false;
    address frame =
        L.thread_frame != ABSENT ? WORD(thread, L.thread_frame) : WORD(WORD(thread, L.thread_cframe), L.cframe_frame);
    for (stack.count = 0; frame; frame = WORD(frame, L.frame_previous))
        if (has_variables(frame)) vector_push(&stack, frame);
}

/* A link into the C stack leads to what another greenlet has put there since. A true frame's object points back. */
static bool is_intact(address frame) {
    if (L.minor < 12) return true;
    address object = WORD(frame, L.frame_object);
    return looks_like_object(object) && plan_of(object)->form == FORM_FRAME &&
           WORD(object, L.frame_object_frame) == frame;
}

static void list_intact_frames(address frame) {
    for (; frame && is_intact(frame) && has_variables(frame); frame = WORD(frame, L.frame_previous))
        vector_push(&stack, frame);
}

void list_suspended_frames(address innermost) {
    is_suspended = true;
    stack.count = 0;
    guarded(list_intact_frames, innermost);
}

static void expect_from_greenlet(address reference, int owns) {
    expect(untagged(reference), spelled(EDGE_ATTRIBUTE, "gr_frame"), reference & TAG_BORROWED ? BORROWED : owns);
}

void expect_contents_of_listed_frames(void) {
    const int64_t fields[] = {L.frame_object, L.frame_locals, L.frame_function, L.frame_code};
    for (size_t i = 0; L.minor >= 11 && i < stack.count; i++) {
        address frame = stack.items[i], code = frame_code(frame);
        if (BYTE(frame, L.frame_owner) == L.owner_generator) continue;
        for (size_t field = 0; field < COUNT(fields); field++) expect_from_greenlet(WORD(frame, fields[field]), OWNS);
        for (int64_t slot = 0, end = slots_in_use(frame, code); slot < end; slot++)
            expect_from_greenlet(variable(frame, slot), slot < variable_count(code) ? OWNS : 0);
    }
}

void refer_to_listed_frames(void) {
    for (size_t i = stack.count; i--;)
        if (L.minor < 11) refer(stack.items[i], unnamed(EDGE_FRAME));
        else refer_to_pseudo_object(pseudo(stack.items[i]), unnamed(EDGE_FRAME));
}

static void refer_from_stack(address reference, label name, int owns) {
    bool is_counted = !(reference & TAG_BORROWED) || (owns && count_if_deferred(untagged(reference)));
    refer(untagged(reference), with(name, is_counted ? owns : 0));
}

/* Only a borrowed reference in a stack can be all that holds an object without showing in its count. */
static void refer_if_borrowed(address reference) {
    if (reference & TAG_BORROWED && looks_like_object(untagged(reference)))
        refer_from_stack(reference, unnamed(EDGE_OPAQUE), OWNS);
}

void refer_to_c_references(address thread) {
    struct link { address reference; const struct link *next; };
    for (const struct link *link = (void *)WORD(thread, L.thread_c_references); link; link = link->next)
        refer_if_borrowed(link->reference);
}

static void refer_from_running_frame(address frame) {
    address code = frame_code(frame);
    int64_t count = variable_count(code);
    /* A running generator or a greenlet may report these references too, and they must not count twice. */
    int owns = is_suspended || BYTE(frame, L.frame_owner) == L.owner_generator ? 0 : OWNS;
    refer_from_stack(WORD(frame, L.frame_code), unnamed(EDGE_CODE), owns);
    refer_from_stack(WORD(frame, L.frame_function), spelled(EDGE_ATTRIBUTE, "f_func"), owns);
    /* From 3.13 a shim lies below __init__. It has None for a function, and whatever was there before for globals. */
    if (untagged(WORD(frame, L.frame_function)) != (address)target._Py_NoneStruct)
        refer(WORD(frame, L.frame_globals), spelled(EDGE_ATTRIBUTE, "f_globals"));
    refer(WORD(frame, L.frame_locals), with(spelled(EDGE_ATTRIBUTE, "f_locals"), owns));
    refer(WORD(frame, L.frame_object), with(unnamed(EDGE_OPAQUE), owns));
    for (int64_t i = 0; i < count; i++)
        refer_from_stack(variable(frame, i), named(EDGE_LOCAL, variable_name(code, i)), owns);
    /* Only the running evaluation loop knows how deep its stack is, so the slots may be stale. */
    address slots = frame + L.frame_variables + 8 * count;
    /* A thread that has stopped for the world has written that down. */
    for (address at = slots; L.is_free_threaded && at < WORD(frame, L.frame_stack_pointer); at += 8)
        refer_if_borrowed(WORD(at, 0));
    scan(slots, slots + 8 * INT(code, L.code_stack_size), 0);
}

/* Before 3.11 a frame counts its way through the bytecode, 3.9 in bytes. Later ones point into it. */
static int64_t bytecode_offset(address frame) {
    if (L.minor < 11) return INT(frame, L.frame_instruction) * (L.minor == 9 ? 1 : 2);
    address code = frame_code(frame), bytecode = code + L.sizeof_code;
    /* A free-threaded build gives each thread a copy. */
    if (L.frame_copy_index != ABSENT)
        bytecode = WORD(WORD(code, L.code_copies), L.copies_items + 8 * INT(frame, L.frame_copy_index));
    return WORD(frame, L.frame_instruction) - bytecode;
}

static void send_call(address frame) { PUT(COLUMN_CALLS, L.minor < 11 ? frame : pseudo(frame), bytecode_offset(frame)); }

void send_listed_frames(void) {
    static uint32_t type;
    for (size_t i = 0; i < stack.count; i++) guarded(send_call, stack.items[i]);
    if (L.minor < 11) return;
    if (!type) type = send_pseudo_type(NAME_RUNNING_FRAME);
    for (size_t i = 0; i < stack.count; i++) {
        if (!guarded(refer_from_running_frame, stack.items[i])) unreadable_objects++;
        send_pseudo_object(pseudo(stack.items[i]), type);
    }
}
