"""The headless commands, one a file, each a function named like its file. None imports Qt."""
