"""The rasterizer, simulated views and overlay pictures. Nothing here needs OpenGL."""
