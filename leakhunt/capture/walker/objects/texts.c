#include "texts.h"

#include "runtime/output.h"
#include "runtime/sandbox.h"

#define VALUE_LIMIT 80

struct table named_labels;
uint32_t unnamed_labels[256];
static struct table text_numbers; /* each number plus one */
static struct vector labels;
static int64_t text_count, text_size;

static void put_byte(uint8_t byte) {
    PUT(COLUMN_TEXT_BYTES, byte);
    text_size++;
}

static void put_character(uint32_t character) {
    int extra = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    put_byte(extra ? 0xff80 >> extra | character >> 6 * extra : character);
    while (extra--) put_byte(0x80 | (character >> 6 * extra & 0x3f));
}

static int64_t end_text(void) {
    PUT(COLUMN_TEXT_ENDS, text_size);
    return text_count++;
}

static int64_t send_characters(address data, int width, int64_t count) {
    for (int64_t i = 0; i < count; i++) put_character(character_at(data, width, i));
    return end_text();
}

static int64_t known_text(address key) { return (int64_t)table_get(&text_numbers, key) - 1; }

int64_t send_name(address str) {
    if (!is_str(str)) return NO_TEXT;
    if (known_text(str) == NO_TEXT)
        table_put(&text_numbers, str, 1 + send_characters(str_data(str), str_width(str), length_of(str)));
    return known_text(str);
}

int64_t send_c_string(const char *text) {
    address key = (address)text | NAME_IS_C_STRING;
    if (known_text(key) == NO_TEXT) {
        while (*text) put_byte(*text++);
        table_put(&text_numbers, key, 1 + end_text());
    }
    return known_text(key);
}

static void put_decimal(uint64_t number) {
    if (number >= 10) put_decimal(number / 10);
    put_byte('0' + number % 10);
}

int64_t send_byte_count(const char *prefix, uint64_t count) {
    while (*prefix) put_byte(*prefix++);
    put_decimal(count);
    put_byte(' ');
    put_byte('B');
    return end_text();
}

static int64_t send_integer(address integer) {
    const uint32_t *digits = (const uint32_t *)(integer + OBJECT_HEAD + 8);
    uint64_t magnitude = 0;
    for (int64_t i = digit_count(integer); i--;) magnitude = magnitude << 30 | digits[i];
    if (L.minor >= 12 ? (length_of(integer) & 3) == 2 : length_of(integer) < 0) put_byte('-');
    put_decimal(magnitude);
    return end_text();
}

void send_value(address object, enum form form) {
    int64_t count = form == FORM_STR || form == FORM_BYTES ? LEAST(length_of(object), VALUE_LIMIT) : 0;
    if (form == FORM_STR) PUT(COLUMN_VALUES, object, send_characters(str_data(object), str_width(object), count));
    if (form == FORM_BYTES) PUT(COLUMN_VALUES, object, send_characters(object + L.bytes_data, 1, count));
    if (form == FORM_INT && digit_count(object) <= 2) PUT(COLUMN_VALUES, object, send_integer(object));
}

uint32_t add_label(label full) {
    vector_push(&labels, full);
    if (full & NAME_MASK) table_put(&named_labels, full, labels.count);
    else unnamed_labels[full >> FLAGS_SHIFT] = labels.count;
    return labels.count - 1;
}

/* The interpreter's own code uses these names, which no Python code need have. */
static int64_t interpreter_name(address str) {
    return is_str(str) && (str_equals(str, "_abc_impl") || str_equals(str, "__warningregistry__")) ? send_name(str)
                                                                                                   : NO_TEXT;
}

static int64_t text_of_label;

static void find_text(label full) {
    address name = full & NAME_MASK;
    text_of_label = full & NAME_IS_C_STRING ? send_c_string((const char *)name) : known_text(name);
    if (text_of_label == NO_TEXT) text_of_label = interpreter_name(name);
}

/* Comes last, when all code has been seen and it is known which strings are names. */
void send_labels(void) {
    for (size_t i = 0; i < labels.count; i++) {
        label full = labels.items[i];
        text_of_label = NO_TEXT;
        if (full & NAME_MASK) despite_damage(find_text, full);
        PUT(COLUMN_LABELS, full >> KIND_SHIFT, full >> FLAGS_SHIFT & 7, text_of_label);
    }
}
