"""Shortest plans."""
