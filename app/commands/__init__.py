"""The headless commands, each a function named like its module. None imports Qt."""
