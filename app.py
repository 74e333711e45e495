"""What `python app.py` and a Gradio Space start."""

import os

from webui.hosting import settle_space

if __name__ == "__main__":
    settle_space()
    from webui.ui.server import serve  # only now: the hub's client reads its folder on import

    serve(os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"), int(os.environ.get("GRADIO_SERVER_PORT", "7860")))
