"""Cases for sparse."""
