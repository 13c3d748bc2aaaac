"""A stand-in for Windows' ssh.exe. The host `board` is the Linux below wine, and the others fail.

Its first argument is the board's home folder, and the rest are ssh's.
"""

import os
import sys

import linux

FAILURES = {
    "unknown": (255, "ssh: Could not resolve hostname unknown: No such host is known."),
    "locked": (255, "pi@locked: Permission denied (publickey,password)."),
    "open-key": (255, "@         WARNING: UNPROTECTED PRIVATE KEY FILE!          @"),
    "shared": (255, "getsockname failed: Not a socket"),
    "reset": (-1, "client_loop: send disconnect: Connection reset"),
}

home, *arguments = sys.argv[1:]
host, command = arguments[arguments.index("--") + 1 :]
if host in FAILURES:
    status, message = FAILURES[host]
    print(message, file=sys.stderr)
    sys.exit(status)
os._exit(linux.run(["env", f"HOME={linux.path_of(home)}", "sh", "-c", command]))
