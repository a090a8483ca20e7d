"""Claims read off a dependency tree, and cut out of it."""
