"""What is where in a real picture: from clicks, or from frames that were outlined before."""
