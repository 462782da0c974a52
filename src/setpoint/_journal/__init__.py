"""What the passes did and why, kept as data. It is put into words only when someone asks."""
