/* A set of addresses that gives them back with neighbours together. It takes a bit for every 16 bytes that it spans. */
#pragma once
#include "memory.h"

struct address_set {
    struct table bits_of; /* by stretch: an address without the part that picks one of those bits */
    struct vector stretches;
};

void add_address(struct address_set *set, address at);
void for_each_address(const struct address_set *set, void (*act)(address at));
