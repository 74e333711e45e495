"""The queue that every tab and command shares."""
