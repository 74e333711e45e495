ui:
  kind:
    predict: Predict
  predict:
    first_rows: 'These are the first {count} rows. The download has all.'
    done: 'Rows answered: {answered:,} of {rows:,}'
    with_target: 'Rows answered: {answered:,} of {rows:,}. Marked unsure: {unsure:,}'
    by: By {model}.
    questions: 'Questions from: {source}.'
    uncalibrated: Its confidence is not calibrated, so none is given. That takes labels, JSON, tool calls or short answers,
      and at least 10 held-out rows.
    unsure: unsure
    review: 'Review the least sure rows ({count:,})'
