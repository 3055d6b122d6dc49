/* Greenlets that have started and are not running. Each has a stack of frames, as a thread has, and is a root too. */
#pragma once
#include "objects/cpython.h"

/* To be called before the root is sent. */
void find_suspended_greenlets(address modules, address collector);

/* The edges from the root, and then the pseudo-objects that they lead to. */
void refer_to_suspended_greenlets(void);
void send_suspended_greenlets(void);

/* Starts on the edges of the greenlet's own object. Returns how far into the object there is nothing left to scan. */
int64_t describe_if_suspended_greenlet(address object);
