"""Pacman."""
