from tests.sketches.core.oracle import either_core

__all__ = ["either_core"]
