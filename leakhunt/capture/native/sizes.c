#include "sizes.h"

#include "code.h"
#include "dicts.h"
#include "frames.h"
#include "output.h"

enum { DOMAIN_OBJECT = 2, SET_ENTRY_SIZE = 16, SLACK_WORTH_SENDING = 1024 };

static uint64_t scratch[16];

static void *scratch_malloc(void *context __attribute__((unused)), size_t size) {
    return size <= sizeof scratch ? scratch : NULL;
}

static void *refuse(void) { return NULL; }

void replace_allocator(void) {
    /* PyMemAllocatorEx: a context, then malloc, calloc, realloc and free. */
    void *volatile allocator[5];
    allocator[0] = NULL;
    allocator[1] = scratch_malloc;
    allocator[2] = allocator[3] = allocator[4] = refuse;
    target.PyMem_SetAllocator(DOMAIN_OBJECT, (void *)allocator);
}

static int64_t str_size(address str, const struct plan *plan) {
    bool ascii = str_is(str, L.str_mask_ascii);
    int64_t size = (length_of(str) + 1) * str_width(str);
    size += !str_is(str, L.str_mask_compact) ? plan->fixed_size : ascii ? L.sizeof_ascii : L.sizeof_compact;
    return size + (!ascii && WORD(str, L.str_utf8) ? NUMBER(str, L.str_utf8_length) + 1 : 0);
}

/* A buffer grows in steps. What it has in reserve is sent too, so that growth between the steps can be seen. */
static int64_t with_slack(address object, int64_t allocated, int64_t used) {
    if (allocated - used >= SLACK_WORTH_SENDING) PUT_ROW(SLACK, object, allocated - used);
    return allocated > 0 ? allocated : 0;
}

static int64_t class_size(address type, const struct plan *plan) {
    if (!has_flag(type, FLAG_HEAP_TYPE)) return L.sizeof_type;
    address keys = WORD(type, L.heap_type_keys);
    return plan->fixed_size + (length_of(type) + 1) * plan->itemsize + (keys ? keys_size(keys) : 0);
}

static int64_t own_size(address object, const struct plan *plan) {
    if (plan->true_sizeof)
        return plan->fixed_size - plan->basicsize + target.PyLong_AsSsize_t(plan->true_sizeof(object, 0));
    switch (plan->form) {
    case FORM_STR: return str_size(object, plan);
    case FORM_INT: return plan->fixed_size + (digit_count(object) ? digit_count(object) : 1) * plan->itemsize;
    case FORM_LIST: return plan->fixed_size + with_slack(object, 8 * NUMBER(object, L.list_allocated), 8 * length_of(object));
    case FORM_BYTEARRAY: return plan->fixed_size + with_slack(object, NUMBER(object, L.bytearray_allocated), length_of(object));
    case FORM_SET:
        if (WORD(object, L.set_table) == object + L.set_small) return plan->fixed_size;
        return plan->fixed_size + (NUMBER(object, L.set_mask) + 1) * SET_ENTRY_SIZE;
    case FORM_DICT: return plan->fixed_size + dict_tables_size(object);
    case FORM_TYPE: return class_size(object, plan);
    case FORM_FRAME: case FORM_GENERATOR:
        if (L.minor < 11) break;
        address code = frame_code(frame_inside(object, plan->form));
        return plan->fixed_size + (code ? 8 * (variable_count(code) + INT(code, L.code_stack_size)) : 0);
    default: break;
    }
    return plan->fixed_size + (plan->itemsize && length_of(object) > 0 ? length_of(object) * plan->itemsize : 0);
}

int64_t size_of(address object, const struct plan *plan) {
    int64_t size = own_size(object, plan);
    return plan->flags & L.flag_managed_dict ? size + attribute_values_size(object, plan) : size;
}
