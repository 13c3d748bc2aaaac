"""The bundle's one program. It has no Python to start, so it is also its own agent."""

import sys

from engine.devices.remote.startup import AGENT_FLAG

if sys.argv[1:2] == [AGENT_FLAG]:
    from engine.devices.agent import server

    server.main()
else:
    from app.main import main

    sys.exit(main())
