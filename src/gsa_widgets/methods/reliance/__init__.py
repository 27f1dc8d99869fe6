"""What the model relies on: total indices from swaps, capped by steps near the data."""
