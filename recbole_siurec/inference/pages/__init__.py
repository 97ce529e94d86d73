"""What a run's orders and visits answer, whatever its model: a cart's items, an item's users."""
