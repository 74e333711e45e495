"""OpenAI's Responses API, which the gateway translates to a chat completion and back, so that every engine has it."""
