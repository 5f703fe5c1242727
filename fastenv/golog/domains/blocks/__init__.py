"""Blocksworld."""
