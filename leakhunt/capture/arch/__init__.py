"""All that knows a processor: a module for leakhunt, and a header for the stub."""
