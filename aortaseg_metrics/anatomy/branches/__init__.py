"""The branches."""
