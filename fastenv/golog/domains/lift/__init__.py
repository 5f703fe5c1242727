"""The elevator."""
