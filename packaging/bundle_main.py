"""The bundle's one program. It has no Python to start, so it is also the driver probe's child."""

import sys

from engine.devices.discovery.probe import FLAG

if sys.argv[1:2] == [FLAG]:
    from engine.devices import child

    child.main(*sys.argv[2:])
else:
    from app.main import main

    sys.exit(main())
