"""Cases for signal."""
