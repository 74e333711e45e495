ui:
  kind:
    deploy: Deploy
  version:
    of: 'Version {version}: {model}'
    answering: Answering now
    roll_back: Roll back to version {version} ({model})
  gate:
    look: See the rows that changed
    scores: '{metric} at the gate: {score:.0%}, against {live_score:.0%} for the live version ({live_model}), on {rows:,} rows'
    within_noise: 'Better: {better:,}. Worse: {worse:,}. The difference is within noise.'
    beyond_noise: 'Better: {better:,}. Worse: {worse:,}. The difference is beyond noise.'
    changed: Rows that changed, the worst first ({count:,})
    prompt: Question
    wanted: Expected
    live_reply: Live version
    new_reply: New version
