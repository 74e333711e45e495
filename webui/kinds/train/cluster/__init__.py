"""A training on a Slurm cluster. Its nodes see the job's folder, and need see nothing else of the workspace."""
