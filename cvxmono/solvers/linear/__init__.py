"""Ways to solve the Newton system."""
