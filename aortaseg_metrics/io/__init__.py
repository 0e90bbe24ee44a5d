"""Masks, manifests and results as files."""
