"""Learning from a reward: sample a group of replies to each prompt, and move towards the better ones."""
