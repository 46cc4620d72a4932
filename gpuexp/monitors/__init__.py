"""What the hardware did during a window."""
