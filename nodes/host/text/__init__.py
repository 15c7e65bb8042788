"""From words to key positions, and into the conditioning."""
