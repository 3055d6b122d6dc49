#include "sizes.h"

#include "code.h"
#include "dicts.h"
#include "roots/frames.h"
#include "runtime/output.h"
#include "runtime/sandbox.h"

enum { SET_ENTRY_SIZE = 16, SLACK_WORTH_SENDING = 1024, LARGEST_SMALL_BLOCK = 512 };
/* No header has these. A deque's blocks and an OrderedDict's nodes are linked lists. */
#define DEQUE_FIRST (OBJECT_HEAD + 8)
#define DEQUE_LAST (OBJECT_HEAD + 16)
enum { DEQUE_BLOCK_NEXT = 520, DEQUE_BLOCK_SIZE = 528, NODE_NEXT = 16, NODE_SIZE = 32 };

/* Room for the int that __sizeof__ returns, and for nothing that the collector would link into its lists. */
static uint64_t scratch[6];
static struct allocator real_allocator;

static void *scratch_malloc(void *context __attribute__((unused)), size_t size) {
    return size <= sizeof scratch ? scratch : NULL;
}

static void *refuse(void) { return NULL; }

void replace_allocator(address unused __attribute__((unused))) {
    /* From constants alone, a compiler may make a table of pointers, which the stub cannot have. */
    void *volatile give = scratch_malloc, *volatile deny = refuse;
    struct allocator pretence = {NULL, give, deny, deny, deny};
    target.PyMem_GetAllocator(DOMAIN_OBJECT, &real_allocator);
    target.PyMem_SetAllocator(DOMAIN_OBJECT, &pretence);
}

void restore_allocator(void) { target.PyMem_SetAllocator(DOMAIN_OBJECT, &real_allocator); }

int64_t claim(address owner, address buffer, int64_t size) {
    if (buffer && meet(buffer) && size <= LARGEST_SMALL_BLOCK && job.with_buffers) PUT(COLUMN_BUFFERS, owner, buffer);
    return size;
}

/* A type that knows its own size has counted whatever blocks it points to. */
static void claim_all_blocks(address object, const struct plan *plan) {
    const struct recipe *recipe = plan->recipe;
    for (int64_t offset = OBJECT_HEAD; offset < plan->basicsize; offset += 8) {
        address word = WORD(object, offset);
        if (offset == recipe->array.data && !holds(&recipe->array.is_owned, object)) continue;
        if (word % 16 == 0 && is_heap(word) && !looks_like_object(word)) claim(object, word, 0);
    }
    if (plan->form == FORM_DEQUE)
        for (address block = WORD(object, DEQUE_FIRST); block != WORD(object, DEQUE_LAST);
             block = WORD(block, DEQUE_BLOCK_NEXT))
            claim(object, block, DEQUE_BLOCK_SIZE);
    if (plan->form == FORM_ORDERED_DICT)
        for (address node = WORD(object, L.sizeof_dict); node; node = WORD(node, NODE_NEXT))
            claim(object, node, NODE_SIZE);
}

static int64_t str_size(address str, const struct plan *plan) {
    bool ascii = str_is(str, L.str_mask_ascii);
    int64_t size = (length_of(str) + 1) * str_width(str);
    if (str_is(str, L.str_mask_compact)) size += ascii ? L.sizeof_ascii : L.sizeof_compact;
    else size = plan->fixed_size + claim(str, str_data(str), size);
    if (ascii || !WORD(str, L.str_utf8)) return size;
    return size + claim(str, WORD(str, L.str_utf8), NUMBER(str, L.str_utf8_length) + 1);
}

/* A buffer grows in steps. What it has in reserve is sent too, so that growth between the steps can be seen. */
static int64_t with_slack(address object, int64_t pointer, int64_t allocated, int64_t used) {
    if (allocated - used >= SLACK_WORTH_SENDING) PUT(COLUMN_SLACK, object, allocated - used);
    return allocated > 0 ? claim(object, WORD(object, pointer), allocated) : 0;
}

/* Zero has a digit too. From 3.11 an int of one digit gets the whole padded struct, which has room for two. */
static int64_t int_digits(address integer) {
    return digit_count(integer) > 1 ? digit_count(integer) : L.minor >= 11 ? 2 : 1;
}

static int64_t list_items_size(address list) {
    int64_t size = with_slack(list, L.list_items, 8 * NUMBER(list, L.list_allocated), 8 * length_of(list));
    return size ? size + L.list_items_header : 0;
}

static int64_t bytearray_size(address object) {
    int64_t size = with_slack(object, L.bytearray_data, NUMBER(object, L.bytearray_allocated), length_of(object));
    /* From 3.15 the buffer is a bytes object that nothing else sees. */
    return size && L.minor >= 15 ? size + L.bytes_data + 1 : size;
}

static int64_t class_size(address type, const struct plan *plan) {
    if (!has_flag(type, FLAG_HEAP_TYPE)) return L.sizeof_type;
    address keys = WORD(type, L.heap_type_keys);
    return plan->fixed_size + (length_of(type) + 1) * plan->itemsize + (keys ? claim(type, keys, keys_size(keys)) : 0);
}

static int64_t answered_size;

static void ask_size(address object) {
    address answer = plan_of(object)->true_sizeof(object, 0);
    if (!answer) return target.PyErr_Clear();
    answered_size = target.PyLong_AsSsize_t(answer);
    /* One that came from a free list must go back there, or it would be taken for a lost object. */
    if (answer != (address)scratch) target.Py_DecRef(answer);
}

static int64_t own_size(address object, const struct plan *plan) {
    if (plan->true_sizeof) {
        claim_all_blocks(object, plan);
        /* It may raise or crash for an object that has not been through its __init__. */
        answered_size = plan->basicsize;
        guarded(ask_size, object);
        return plan->fixed_size - plan->basicsize + answered_size;
    }
    switch (plan->form) {
    case FORM_STR: return str_size(object, plan);
    case FORM_INT: return plan->fixed_size + int_digits(object) * plan->itemsize;
    case FORM_LIST: return plan->fixed_size + list_items_size(object);
    case FORM_BYTEARRAY: return plan->fixed_size + bytearray_size(object);
    case FORM_SET:
        if (WORD(object, L.set_table) == object + L.set_small) return plan->fixed_size;
        return plan->fixed_size +
               claim(object, WORD(object, L.set_table), (NUMBER(object, L.set_mask) + 1) * SET_ENTRY_SIZE);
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
