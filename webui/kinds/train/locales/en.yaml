ui:
  kind:
    train: Train
  slurm:
    waiting: Slurm's job {id} is number {place} in the queue ({reason}).
    job: 'Slurm''s job {id}: {state} {reason}'
