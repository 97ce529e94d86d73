"""What single models add to the loop."""
