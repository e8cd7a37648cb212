"""A run's state as plans and callers see it, and its first and last values."""
