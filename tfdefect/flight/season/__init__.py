"""A job over many flights, on a Ray cluster. Each flight gets an ordinary output folder."""
