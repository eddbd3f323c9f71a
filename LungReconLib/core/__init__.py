"""The values that every part shares. Space is RAS millimetres, cameras follow OpenCV, colour is RGB."""
