"""How much memory a training takes, and how it and its later jobs are made to fit."""
