"""What is where in a frame: automatically, from clicks, or from frames that were outlined before."""
