"""The engine that runs anywhere: transformers behind the OpenAI API."""
