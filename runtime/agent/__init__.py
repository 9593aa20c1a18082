"""What the model is sent, and the one path by which it is sent."""
