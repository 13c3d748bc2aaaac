"""The window's panels. A view talks to the session, never to another view."""
