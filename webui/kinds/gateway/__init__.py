"""Run the gateway for as long as a deployment needs it."""
