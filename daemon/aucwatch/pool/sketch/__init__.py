"""Window contents as bytes that `aucwatch pool` can merge: the format, and its writer and reader."""
