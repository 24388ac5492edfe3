"""`aucwatch send`: `chunks` cuts files up and names each part, `courier` delivers one, and `upload` keeps the count."""
