/* Written by tools/generate_headers.py. To change it, edit the Python that each part names, and run that. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* leakhunt.capture.arch.x86_64 */
#define PAGE_SIZE (4096)
#define ADDRESS_BITS (47)
#define END_OF_MEMORY (140737488351232)
