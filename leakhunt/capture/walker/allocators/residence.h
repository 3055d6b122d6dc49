/* Where the resident memory is. Only pages that are in memory count, and no other page is ever read. */
#pragma once
#include "runtime/job.h"

/* The uses from USE_FILES on are the kernel's to count. */
enum { USES_COUNTED = USE_FILES };
extern int64_t footprint[USES_COUNTED];

int64_t resident_bytes(address start, address end);
void for_each_resident_span(address start, address end, void (*act)(address start, address end));
void forget_residence(void);
