"""The diameters."""
