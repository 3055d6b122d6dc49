/* Chooses the header of the processor that the stub is built for. */
#pragma once

#if defined(__x86_64__)
#include "x86_64.h"
#elif defined(__aarch64__)
#include "aarch64.h"
#else
#error "capture/arch has no header for this processor"
#endif
