"""What the public classes share, and their stored format. Each imports only the part it needs."""
