"""What `python app.py` and a Gradio Space start."""

import os
import sys

from webui.core.i18n import terminal_words
from webui.core.problems import ProblemError
from webui.system.hosting import apply_space_defaults

if __name__ == "__main__":
    apply_space_defaults()
    from webui.ui.server import serve  # only now: the hub's client reads its folder on import

    try:
        serve(os.environ.get("GRADIO_SERVER_NAME", "127.0.0.1"), int(os.environ.get("GRADIO_SERVER_PORT", "7860")))
    except ProblemError as refused:
        words = terminal_words()
        sys.exit(f"{refused.problem.message(words)} {refused.problem.fix(words)}")
