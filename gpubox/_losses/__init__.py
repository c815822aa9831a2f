"""What turns targets into a loss."""
