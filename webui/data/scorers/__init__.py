"""How well a reply answers a row, from 0 to 1. A new scorer is one module here that defines `SCORER`."""
