"""The one way out: a `view` of the engine, the `figures` of its windows, the `report`, and its `metrics`."""
