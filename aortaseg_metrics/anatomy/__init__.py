"""What one mask is: its centrelines, trunk and branches."""
