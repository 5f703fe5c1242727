"""The back end: from a simplified domain to the functions of a model."""
