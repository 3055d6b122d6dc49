/* Frames: objects before 3.11, and from then on structs in a thread's stack, a generator or a frame object. */
#pragma once
#include "objects/cpython.h"

/* The frame whose contents a generator or a frame object holds, or 0. */
address frame_inside(address object, enum form form);
address frame_code(address frame); /* 0 if there is none */
void expect_frame_contents(address frame);

/* One stack of frames is listed at a time: those that a thread is running, or those that a greenlet has left. */
void list_running_frames(address thread);
void list_suspended_frames(address innermost);

/* Outermost first: the edges from the thread or greenlet, and then the frames themselves. */
void refer_to_listed_frames(void);
void send_listed_frames(void);
/* A greenlet's object owns what its frames hold, and some versions of greenlet report that to the collector. */
void expect_contents_of_listed_frames(void);

/* In a free-threaded build, C code lists for the collector the references that it holds as a frame would. */
void refer_to_c_references(address thread);
