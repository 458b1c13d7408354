"""Studies of many runs: planning them, running them, and reporting on them."""
