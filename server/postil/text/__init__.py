"""Positions, Markdown and anchoring. Pure."""
