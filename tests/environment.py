"""The variables that libraries read on import. pytest loads this module first, as a plugin."""

import os

os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "True", "GRADIO_ANALYTICS_ENABLED": "False"}  # as Gradio spells them
os.environ |= {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false"}
os.environ["OPENAI_BASE_URL"] = "http://127.0.0.1:9/v1"  # or a client that got no URL would call OpenAI
# Only the tests in gpu/ get the cards back. Parallel test processes inherit both variables.
CARDS = os.environ.setdefault("TUNEPROOF_TEST_CARDS", os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# The test processes share the cores, so a second thread, or one that spins, takes time from another's work.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each of a thousand processes compiles the same files
