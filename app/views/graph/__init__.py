"""The Graph workspace, which shows the layers of the network."""
