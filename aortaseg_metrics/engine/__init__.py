"""Counts, surfaces and exact nearest distances, on run-length masks."""
