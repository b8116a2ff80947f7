"""From a flight back to training data: the photos worth labelling, and an inspector's marks."""
