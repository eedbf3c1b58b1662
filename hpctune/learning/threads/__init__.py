"""Thread predictors: their features, their shapes, and fitting them."""
