"""`aucwatch send`: `chunks` cuts files up and names each part, `sender` delivers one, and `upload` keeps the count."""
