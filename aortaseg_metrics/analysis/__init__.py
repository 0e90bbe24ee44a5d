"""Comparing runs, and sweeping thresholds."""
