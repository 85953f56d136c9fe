"""Process monitoring: codes, standard units, T² and SPE, their limits, and each variable's part."""
