"""The canvas on which a network is drawn, and its minimap."""
