"""What `python app.py` and a Gradio Space start."""

import os

from webui.ui.server import serve

if __name__ == "__main__":
    serve(os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"), int(os.environ.get("GRADIO_SERVER_PORT", "7860")))
