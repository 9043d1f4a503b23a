"""Several backends as one store."""
