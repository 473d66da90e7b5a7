"""The command line: a protocol client like any other."""
