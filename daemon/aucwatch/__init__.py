"""The aucwatch daemon and its commands. The public Python surface is `aucwatch.client.Client`."""
