"""What follows from a snapshot's edges: paths, shapes, dominators, garbage and holders. The kernels are C, in c/."""
