"""The one port in front of every deployment. `app.py` has its routes."""
