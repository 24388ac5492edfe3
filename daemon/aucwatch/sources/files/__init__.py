"""Follow files as they grow and rotate. `follower` runs the loop, and `tracker` matches files to positions."""
