"""Try a server with the kinds of request that programs will send it."""
