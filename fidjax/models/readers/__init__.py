"""Each library's trees, read into the one form of `fidjax.models.trees`."""
