"""Newton's method in the Gram matrix of the columns that matter, for the plain mean of a smooth loss."""
