"""The handler for MONAI's engines and plain Ignite."""
