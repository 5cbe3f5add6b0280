"""Points a Tiercel that a test starts at the `boot.py` that measures."""

import os
import sys

if os.path.basename(sys.argv[0]) in ("tiercel", "build", "nox", "doit") and os.path.dirname(sys.argv[0]):
    from tiercel import agent

    here = sys._getframe().f_code.co_filename  # under `--env current`, `__file__` names Tiercel's own sitecustomize
    boot = os.path.join(os.path.dirname(os.path.dirname(here)), "boot.py")
    agent.STARTUP_LINE = agent.STARTUP_LINE.replace(ascii(agent.BOOT), ascii(boot))
    agent.BOOT = boot
