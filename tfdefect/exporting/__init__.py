"""Converting a SavedModel for other runtimes, and checking the result against it."""
