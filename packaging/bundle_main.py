"""The entry point of the bundle.

A bundle has no Python to start, so it also serves as the agent.
"""

import sys

from engine.devices.remote.startup import AGENT_FLAG

if sys.argv[1:2] == [AGENT_FLAG]:
    from engine.devices.agent import server

    server.main()
else:
    from app.main import main

    sys.exit(main())
