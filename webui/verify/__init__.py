"""The proof: a reference recorded from the trained model, and the checks against it."""
