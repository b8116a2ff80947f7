"""Which classes are equipment and which are defects, and how far to enlarge each."""
