"""From arrays and tensors, as users hold them, to cases. Tensors are duck-typed, so torch is never imported."""
