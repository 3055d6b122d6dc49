#include "types.h"

#include "allocators/mimalloc.h"
#include "allocators/pymalloc.h"
#include "dicts.h"
#include "roots/refcounts.h"
#include "runtime/output.h"
#include "runtime/sandbox.h"

/* PyMemberDef and PyMethodDef, which the stable ABI fixes. */
struct member { const char *name; int type; int64_t offset; int flags; const char *doc; };
struct method { const char *name; address (*function)(address, address); int flags; const char *doc; };
enum { MEMBER_OBJECT = 6, MEMBER_OBJECT_EX = 16, METHOD_VARARGS = 1, METHOD_NOARGS = 4 };

struct table plans;
static uint32_t type_count;
static struct vector found_fields; /* pairs of an offset and a label */

/* A core may have lost the name. It never has those that are in a library, which may be missing too. */
static const char *name_of(address type) {
    const char *name = (const char *)WORD(type, L.type_name);
    return job.has_gaps && !(is_readable((address)name, 1) && *name) ? "(type with no name left)" : name;
}

static address base_of(address type) { return WORD(type, L.type_base); }

/* A class statement leaves tp_name pointing into the class's own __name__; C code never does. */
static bool is_python_class(address type) {
    if (!has_flag(type, FLAG_HEAP_TYPE)) return false;
    address name = WORD(type, L.heap_type_name);
    if (job.has_gaps && !is_readable(name, L.sizeof_ascii)) return true;
    return !str_is(name, L.str_mask_ascii) || (address)name_of(type) == str_data(name);
}

static const struct recipe *recipe_for(address type) {
    if (is_python_class(type)) return NULL;
    for (int64_t i = 0; i < job.recipe_count; i++)
        if (same_text(recipes[i].type_name, name_of(type))) return &recipes[i];
    return NULL;
}

static void add_field(const struct plan *plan, int64_t offset, label name) {
    if (offset == plan->weaklistoffset || offset == plan->dictoffset || offset < OBJECT_HEAD) return;
    for (size_t i = 0; i < found_fields.count; i += 2)
        if (found_fields.items[i] == (uint64_t)offset) return;
    vector_push(&found_fields, offset);
    vector_push(&found_fields, name);
}

static void find_fields(struct plan *plan, address type) {
    found_fields.count = 0;
    for (size_t i = 0; plan->recipe && i < COUNT(plan->recipe->fields) && plan->recipe->fields[i].offset; i++) {
        const struct recipe_field *field = &plan->recipe->fields[i];
        add_field(plan, field->offset, spelled(field->kind, field->name));
    }
    for (address base = type; base; base = base_of(base))
        for (const struct member *member = (void *)WORD(base, L.type_members); member && member->name; member++)
            if (member->type == MEMBER_OBJECT || member->type == MEMBER_OBJECT_EX)
                add_field(plan, member->offset, spelled(EDGE_ATTRIBUTE, member->name));
    plan->field_count = found_fields.count / 2;
    plan->fields = memcpy(allocate(8 * found_fields.count), found_fields.items, 8 * found_fields.count);
}

static void apply_recipe(struct plan *plan, address type) {
    while (type && !(plan->recipe = recipe_for(type))) type = base_of(type);
    if (!type) return;
    plan->form = plan->recipe->form;
    if (!plan->recipe->has_true_sizeof) return;
    for (const struct method *method = (void *)WORD(type, L.type_methods); method && method->name; method++)
        if (same_text(method->name, "__sizeof__") &&
            (method->flags == METHOD_NOARGS || method->flags == METHOD_VARARGS))
            plan->true_sizeof = method->function;
}

/* What comes before an object in its block: a managed dict and weak references, and the collector's links. */
static int64_t header_size(address type) {
    return 16 * has_flag(type, L.flag_managed_dict | L.flag_managed_weakref) + GC_HEAD * has_flag(type, FLAG_GC);
}

static uint32_t send_type(address type, int64_t module, int64_t name) {
    PUT(COLUMN_TYPES, type, module, name, type && WORD(type, L.type_del), type ? header_size(type) : 0,
        type && is_python_class(type));
    return type_count++;
}

uint32_t send_pseudo_type(const char *name) { return send_type(0, NO_TEXT, send_c_string(name)); }

uint32_t send_sized_pseudo_type(const char *prefix, uint64_t size) {
    return send_type(0, NO_TEXT, send_byte_count(prefix, size));
}

static int64_t found_module, found_name;

static void find_qualified_name(address type) { found_name = send_name(WORD(type, L.heap_type_qualname)); }

static void find_module(address type) { found_module = send_name(dict_lookup(WORD(type, L.type_dict), "__module__")); }

static uint32_t send_real_type(address type) {
    found_module = found_name = NO_TEXT;
    if (has_flag(type, FLAG_HEAP_TYPE)) {
        despite_damage(find_module, type);
        despite_damage(find_qualified_name, type);
    }
    return send_type(type, found_module, found_name == NO_TEXT ? send_c_string(name_of(type)) : found_name);
}

const struct plan *make_plan(address type) {
    struct plan *plan = allocate(sizeof *plan);
    plan->flags = WORD(type, L.type_flags);
    plan->basicsize = NUMBER(type, L.type_basicsize);
    plan->itemsize = NUMBER(type, L.type_itemsize);
    plan->weaklistoffset = NUMBER(type, L.type_weaklistoffset);
    plan->dictoffset = plan->flags & L.flag_managed_dict ? 0 : NUMBER(type, L.type_dictoffset);
    plan->fixed_size = header_size(type) + plan->basicsize;
    if (plan->flags & FLAG_GC) {
        plan->traverse = (traverser)WORD(type, L.type_traverse);
        plan->is_gc = (int (*)(address))WORD(type, L.type_is_gc);
    }
    apply_recipe(plan, type);
    find_fields(plan, type);

    address c_base = type;
    while (is_python_class(c_base)) c_base = base_of(c_base);
    if (plan->form == FORM_PLAIN || plan->form == FORM_CODE || plan->form == FORM_MODULE)
        plan->scan_end = NUMBER(c_base, L.type_basicsize);
    bool is_atom =
        plan->form == FORM_STR || plan->form == FORM_BYTES || plan->form == FORM_INT || plan->form == FORM_OPAQUE;
    plan->is_leaf = is_atom && !(plan->flags & (FLAG_GC | FLAG_HEAP_TYPE)) && !plan->field_count && !plan->dictoffset;
    plan->is_exact_dict = type == (address)target.PyDict_Type;
    plan->number = send_real_type(type);
    table_put(&plans, type, (address)plan);
    return plan;
}

static bool looks_like_type(address word) {
    for (int depth = 0; depth < 4; depth++, word = type_of(word)) {
        if (word % 8 || !is_readable(word, L.sizeof_type) || !has_flag(word, FLAG_READY)) return false;
        if (depth && !has_flag(word, FLAG_TYPE_SUBCLASS)) return false;
        if (type_of(word) == (address)target.PyType_Type) return true;
    }
    return false;
}

bool starts_at(address block, int64_t offset, const struct plan *plan) {
    enum { DEBUG_HEADER = 16, DEBUG_GUARD = (int32_t)0xfdfdfdfd };
    int64_t headers = plan->fixed_size - plan->basicsize;
    return offset == headers || (offset == headers + DEBUG_HEADER && INT(block, 12) == DEBUG_GUARD);
}

static bool has_its_contents(address object, const struct plan *plan) {
    switch (plan->form) {
    case FORM_STR:
        return is_readable(object, L.sizeof_ascii) &&
               (str_is(object, L.str_mask_compact) || is_readable(object, plan->basicsize)) &&
               is_readable(str_data(object), length_of(object));
    case FORM_BYTES: return is_readable(object, plan->basicsize) && is_readable(object, length_of(object));
    case FORM_INT: return is_readable(object, plan->basicsize) && is_readable(object, digit_count(object));
    case FORM_BYTEARRAY:
        return is_readable(object, plan->basicsize) &&
               (!length_of(object) || is_readable(WORD(object, L.bytearray_data), length_of(object)));
    default: return true;
    }
}

/* Beside pymalloc, a small object is in no pool only if C code took it from malloc, which notes the size before it. */
static bool is_small_but_in_no_small_chunk(address object, const struct plan *plan) {
    enum { SMALL = 256 };
    if (plan->itemsize || plan->form == FORM_STR || plan->fixed_size > SMALL) return false;
    address size = object - (plan->fixed_size - plan->basicsize) - 8;
    return has_arenas() && job.has_glibc_malloc && is_heap(object) && is_readable(size, 8) && WORD(size, 0) > 2 * SMALL;
}

/* Two C variables side by side, a flag and a class, read as an instance of that class. */
static bool is_unlikely_in_static_data(address object, const struct plan *plan) {
    int64_t role = mapping_of(object)->role;
    if (role < ROLE_DATA || plan->form == FORM_TYPE) return false;
    return role != ROLE_INTERPRETER_DATA || plan->flags & FLAG_HEAP_TYPE;
}

/* The middle of the tuple (bytes, object) reads as a count of 2, a type, and a length of terabytes. */
static bool is_whole(address object) {
    const struct plan *plan = plan_of(object);
    int64_t offset = offset_in_small_block(object);
    bool is_in_place = offset == NOT_IN_A_POOL ? !is_small_but_in_no_small_chunk(object, plan)
                                               : starts_at(object - offset, offset, plan);
    return is_in_place && !is_unlikely_in_static_data(object, plan) && has_its_contents(object, plan);
}

/* Every tracked object has been met, so another would have to be untracked, or on a part of a list that a gap hid. */
static bool has_fitting_links(address head) {
    if (!is_readable(head, GC_HEAD)) return false;
    address next = WORD(head, 0) & ~GC_FLAG_BITS, previous = WORD(head, 8) & ~GC_FLAG_BITS;
    if (!WORD(head, 0) || !job.has_gaps) return !WORD(head, 0);
    return (is_readable(next, GC_HEAD) && (WORD(next, 8) & ~GC_FLAG_BITS) == head) ||
           (is_readable(previous, GC_HEAD) && (WORD(previous, 0) & ~GC_FLAG_BITS) == head);
}

static void make_plan_of(address object) { plan_of(object); }
bool has_plan(address object) { return guarded(make_plan_of, object); }

bool looks_like_object(address word) {
    if (word % 8 || word < PAGE_SIZE || !is_readable(word, OBJECT_HEAD)) return false;
    /* With a GIL, a freed block starts with zero or with a pointer, as does much else. No refcount has bits 32 to 47
     * set. */
    if (L.is_free_threaded ? !has_references(word) : INT(word, 0) == 0 || FIELD(uint16_t, word, 4)) return false;
    if (!table_get(&plans, type_of(word)) && !looks_like_type(type_of(word))) return false;
    if (L.is_free_threaded) return is_heap(word) ? is_object_slot(word) : is_immortal(word);
    if (has_met(word)) return true;
    bool has_links = has_flag(type_of(word), FLAG_GC) && !has_flag(type_of(word), FLAG_TYPE_SUBCLASS);
    if (has_links && !has_fitting_links(word - GC_HEAD)) return false;
    if (job.has_gaps && !has_plan(word)) return false;
    return !mapping_of(WORD(word, 0)) && is_whole(word);
}
