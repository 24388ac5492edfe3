"""Windows by model, version and segment, and the way that scores and released pairs get into them."""
