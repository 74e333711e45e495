"""vLLM and llama.cpp. Each runs behind a front that gives it the built-in engine's routes, errors and reply shapes."""
