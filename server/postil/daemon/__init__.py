"""Live sessions: runs a controller's effects on the store and the host."""
