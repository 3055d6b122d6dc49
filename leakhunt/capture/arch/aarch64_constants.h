/* Written by tools/generate_headers.py. To change it, edit the Python that each part names, and run that. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* leakhunt.capture.arch.aarch64 */
#define ADDRESS_BITS (48)
