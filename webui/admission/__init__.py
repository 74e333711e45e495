"""What the kinds of job share before a job runs: checks of its inputs, and the memory that it needs."""
