start: "Self-test on {device}, with random weights in the shape of {model}."
step:
  train: Training
  merge: Merge
  deploy: Deployment
checked: "{step}: {verdict}."
unchecked: "{step}: {status}, before its check."
figures: "Tuning kept {kept:.1%}, drift {drift:.2g} of the {allowed:.2g} allowed in {precision}."
asked: "Questions: {right} of {total} answered as taught, by the {engine} engine."
wrong: "Asked {asked!r}, it replied {got!r} and not {wanted!r}."
passed: "The self-test passed: {device} trains, merges and serves a model."
failed: "The self-test failed on {device}. Run tuneproof doctor to check the driver and torch."
