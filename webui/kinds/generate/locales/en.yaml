ui:
  kind:
    generate: Teacher's answers
  generate:
    title: No answers? Let a teacher write them
    trial: Try {rows} rows
    all: Run all
    more: JSON schema and other settings
    documents: 'Documents: {count:,}. A trial shows how many passages they have, and how long all will take.'
    documents_chosen: 'Documents: {count:,}. A teacher can write questions and answers about them.'
    before: 'Rows: {rows:,}, with about {tokens:,} tokens to send. A trial shows how long they will take.'
    before_at_least: 'Rows: over {rows:,}, with over {tokens:,} tokens to send. A trial counts them, and shows how long they will take.'
    planned: 'Rows to ask: {rows:,}, with about {tokens:,} tokens to send.'
    used: 'Rows: {rows:,}. Tokens used: {tokens:,}.'
    forecast: All {rows:,} rows would take about {tokens:,} tokens and {time}.
    after_trial: If these answers are good, press "Run all". If not, edit the instruction and try again.
    wrote: 'Rows, model-labelled by {teacher}: {rows:,}. Left out: {left_out:,}.'
    unchecked: A teacher can be wrong, and a model that is trained on these rows learns its mistakes.
    review: Review the least confident
