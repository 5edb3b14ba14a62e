"""Cases for special."""
