"""The bundled domains."""
