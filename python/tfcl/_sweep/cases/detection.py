"""Cases for detection."""
