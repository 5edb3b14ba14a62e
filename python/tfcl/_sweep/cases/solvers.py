"""Cases for solvers."""
