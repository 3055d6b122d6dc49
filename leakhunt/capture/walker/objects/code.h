/* Code objects, and the names that they give to variables. */
#pragma once
#include "cpython.h"

int64_t variable_count(address code);
address variable_name(address code, int64_t index);

/* Sends names, bytecode and the line table. Constants stay behind. */
void send_code(address code);

/* Sends named short cuts past the tuples that hold a function's cells and defaults. */
void send_captured_variables(address function);
