"""Cases for factorizations."""
