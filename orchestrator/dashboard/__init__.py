"""Flower, with pages for runs and workflows."""
