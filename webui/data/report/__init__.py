"""What the user is told about their data."""
