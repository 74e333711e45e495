"""One folder for each kind of job. `kind.py` says what a kind provides, and `registry.py` lists them."""
