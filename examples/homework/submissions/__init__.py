"""Read a download, and determine which student each file belongs to."""
