"""`leakhunt verify`: the model beside the real allocator and collector."""
