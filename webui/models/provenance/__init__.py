"""Which model a folder holds, and what it was made from."""
