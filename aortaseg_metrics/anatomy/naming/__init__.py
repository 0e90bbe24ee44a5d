"""The naming."""
