"""The wire formats. A dialect only translates, and none imports another."""
