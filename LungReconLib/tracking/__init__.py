"""Following tissue through video: its texture, the camera that sees it, an outline and a pin."""
