"""Tables, plots, the canvas and the theme. They know nothing of the window's state."""
