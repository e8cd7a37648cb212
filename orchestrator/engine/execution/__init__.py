"""The only layer that commits a lane, publishes a message or runs a user's task."""
