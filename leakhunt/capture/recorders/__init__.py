"""Records what the allocator and the collector do in a program that leakhunt starts."""
