ui:
  kind:
    train: Train
  slurm:
    waiting: Slurm's job {id} is number {place} in the queue ({reason}).
    job: 'Slurm''s job {id}: {state} {reason}'
  race:
    running: 'Race, round {round} of {rounds}. Candidates left: {count}.'
    won: '{settings} won a race of {count}, on {rows:,} rows that play no part in the score.'
    close: '{settings} won a race of {count}, on {rows:,} rows that play no part in the score. Its lead is within noise.'
    alone: There was no second candidate that the time allowed, so it trained without a race.
    defaults: The given settings
    after: 'After 1/{parts} of its steps'
    whole: Whole training
    winner: Winner
    failed: Failed
    about: Each figure rates a candidate on rows that were set aside for choosing. Higher is better. The winner is then trained anew, on those rows too.
