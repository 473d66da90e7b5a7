"""One handler for each method: parse, call, convert."""
