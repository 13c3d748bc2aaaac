"""Tables, plots, the canvas and the theme. These widgets do not depend on the window's state."""
