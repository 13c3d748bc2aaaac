"""The bundle's one program. It has no Python to start, so it is also its own agent."""

import sys

from engine.devices.shipping import FLAG

if sys.argv[1:2] == [FLAG]:
    from engine.devices import agent

    agent.main()
else:
    from app.main import main

    sys.exit(main())
