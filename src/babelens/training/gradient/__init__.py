"""Training by gradient descent: one loop, and the objectives that it can be given."""
