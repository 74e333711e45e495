"""The job queue. It knows nothing of what a job does: it asks the job's kind."""
