"""Each feature's whole time, beside the least that a plain program needs for the same result."""
