"""One module or package for each protocol."""
