"""From points to a map with a variance."""
