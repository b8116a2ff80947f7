"""Finding copies of photos across splits, and recording what a run trained on."""
