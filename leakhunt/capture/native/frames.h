/* Frames: objects before 3.11, and from then on structs in a thread's stack, a generator or a frame object. */
#pragma once
#include "cpython.h"

/* The frame whose contents a generator or a frame object holds, or 0. */
address frame_inside(address object, enum form form);
address frame_code(address frame); /* 0 if there is none */
void expect_frame_contents(address frame);

/* The frames that a thread is running, outermost first: edges from the thread, and then the frames themselves. */
void refer_to_running_frames(address thread);
void send_running_frames(address thread);

/* In a free-threaded build, C code lists for the collector the references that it holds as a frame would. */
void refer_to_c_references(address thread);
