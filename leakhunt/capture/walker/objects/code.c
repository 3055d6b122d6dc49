#include "code.h"

#include "runtime/output.h"
#include "walk.h"

static int64_t tuple_length(address code, int64_t field) { return field == ABSENT ? 0 : length_of(WORD(code, field)); }

static int64_t free_count(address code) {
    return L.minor >= 11 ? INT(code, L.code_free_count) : tuple_length(code, L.code_free_variables);
}

/* From 3.11 the names are in one tuple, and before that in three. */
int64_t variable_count(address code) {
    return tuple_length(code, L.code_variables) + tuple_length(code, L.code_cell_variables) +
           tuple_length(code, L.code_free_variables);
}

address variable_name(address code, int64_t index) {
    int64_t locals = tuple_length(code, L.code_variables), cells = tuple_length(code, L.code_cell_variables);
    if (index < locals) return tuple_item(WORD(code, L.code_variables), index);
    if (index < locals + cells) return tuple_item(WORD(code, L.code_cell_variables), index - locals);
    return tuple_item(WORD(code, L.code_free_variables), index - locals - cells);
}

/* In a free-threaded build each thread specialises a copy of its own. The fullest caches tell most of what has run. */
static address warmest_bytecode(address code, int64_t size) {
    address copies = WORD(code, L.code_copies), warmest = code + L.sizeof_code;
    for (int64_t i = 0, most = 0; copies && i < NUMBER(copies, 0); i++) {
        address copy = WORD(copies, L.copies_items + 8 * i);
        int64_t filled = 0;
        for (int64_t at = 0; copy && at < size; at++) filled += BYTE(copy, at) != 0;
        if (filled > most) most = filled, warmest = copy;
    }
    return warmest;
}

void send_code(address code) {
    static int64_t names_sent, bytes_sent;
    address names = WORD(code, L.code_names), lines = WORD(code, L.code_line_table);
    address bytecode = L.minor >= 11 ? code + L.sizeof_code : WORD(code, L.code_bytecode) + L.bytes_data;
    int64_t bytecode_size = L.minor >= 11 ? 2 * length_of(code) : length_of(WORD(code, L.code_bytecode));
    if (L.is_free_threaded) bytecode = warmest_bytecode(code, bytecode_size);
    int64_t first_name = names_sent, first_byte = bytes_sent;

    for (int64_t i = 0; i < length_of(names); i++, names_sent++)
        PUT(COLUMN_CODE_NAMES, send_name(tuple_item(names, i)));
    for (int64_t i = 0; i < variable_count(code); i++, names_sent++)
        PUT(COLUMN_CODE_NAMES, send_name(variable_name(code, i)));
    put_bytes(COLUMN_CODE_BYTES, bytecode, bytecode_size);
    put_bytes(COLUMN_CODE_BYTES, lines + L.bytes_data, length_of(lines));
    bytes_sent += bytecode_size + length_of(lines);
    PUT(COLUMN_CODES, code, send_name(WORD(code, L.code_name)), send_name(WORD(code, L.code_qualname)),
        send_name(WORD(code, L.code_filename)), INT(code, L.code_first_line), INT(code, L.code_argument_count),
        INT(code, L.code_local_count), free_count(code), first_name, length_of(names), variable_count(code),
        first_byte, bytecode_size, length_of(lines),
        L.code_spare_frame != ABSENT && WORD(code, L.code_spare_frame));
}

void send_captured_variables(address function) {
    address code = WORD(function, L.function_code);
    address cells = WORD(function, L.function_closure), defaults = WORD(function, L.function_defaults);
    if (!code) return;
    for (int64_t i = 0; cells && i < length_of(cells) && i < free_count(code); i++)
        refer(tuple_item(cells, i), named(EDGE_CELL, variable_name(code, variable_count(code) - free_count(code) + i)));
    int64_t arguments = INT(code, L.code_argument_count);
    for (int64_t back = 1; defaults && back <= length_of(defaults) && back <= arguments; back++)
        refer(tuple_item(defaults, length_of(defaults) - back),
              named(EDGE_DEFAULT, variable_name(code, arguments - back)));
}
