"""What the page shows as HTML. None of it holds a session's state."""
