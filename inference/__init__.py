"""Running a bundle. Nothing here knows about HTTP."""
