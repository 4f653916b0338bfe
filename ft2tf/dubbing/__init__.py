"""New speech for an existing video."""
