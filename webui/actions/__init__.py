"""What the page and the commands do for a user without queueing a job."""
