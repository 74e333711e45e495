"""OpenAI's API as every engine speaks it: its requests, replies, tool calls, limits and errors."""
