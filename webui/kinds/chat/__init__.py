"""Keep a model loaded for the Chat tab and the chat command."""
