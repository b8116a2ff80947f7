"""Photos, videos and where they were taken: bytes in, upright pixels out."""
