"""The snapshot: columns of objects and edges, its file format, paths, dominators and cycles."""
