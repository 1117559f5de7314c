"""Rules, and their loading."""
