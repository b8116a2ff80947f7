"""From photos to augmented batches."""
