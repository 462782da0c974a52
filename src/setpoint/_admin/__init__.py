"""What an operator shows of itself: probes, metrics and the journal. Nothing here changes it."""
