"""Buckets, through fsspec. All other code reads and writes local files, which this package copies down and up."""
