"""The interior-point method: the loop, the point, and one Newton block for each part of a program."""
