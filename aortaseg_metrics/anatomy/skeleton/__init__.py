"""The skeleton."""
