"""The front end for .gpp files: parse, check, ground."""
