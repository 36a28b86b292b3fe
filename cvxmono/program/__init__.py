"""What is minimised: a loss, a ball and a penalty."""
