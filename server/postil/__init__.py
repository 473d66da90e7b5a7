"""Postil: code review for what a coding agent says."""

__version__ = "0.1.0"
