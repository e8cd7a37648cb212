"""Conductor's REST API. It keeps no state: each route is a few calls of the engine's client and records."""
