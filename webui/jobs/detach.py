"""Start a supervisor that is nobody's child, so that ending the UI or a command, with its children, spares it."""

import os
import sys

if __name__ == "__main__" and os.fork() == 0:
    from webui.system.processes import importing

    with importing():
        from webui.jobs.manager import Manager
        from webui.jobs.supervisor import Supervisor

    Supervisor(Manager(), sys.argv[1]).run()
