"""The arithmetic of a merge, which the merge job and the check of its result share."""
