"""A gate, a store of rows and a trainer."""
