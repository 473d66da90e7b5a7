"""Framing, wire types, handlers and documents: the only code that knows LSP."""
