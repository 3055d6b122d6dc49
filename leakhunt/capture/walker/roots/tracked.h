/* The objects that the collector tracks: on its lists, or in a free-threaded build marked in their headers. */
#pragma once
#include "objects/walk.h"

void for_each_tracked_object(address collector, void (*act)(address object, enum place place));

/* This comes first: it also proves that each of the collector's lists can be followed to its end. */
void meet_tracked_objects(address collector);
