"""Operators that a lab has only once they are installed."""
