"""Keep the gateway running while nothing is deployed, for programs that train through its API."""
