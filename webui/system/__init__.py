"""The machine: its processes, devices and other programs, and the keys and limits of a hosted page."""
