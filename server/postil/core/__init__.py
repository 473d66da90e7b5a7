"""Annotations, the outbox and the AnnotationController. Pure: no I/O, clock or LSP type."""
