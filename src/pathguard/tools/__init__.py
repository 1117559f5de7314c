"""What a model calls, as one table."""
