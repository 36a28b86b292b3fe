"""IDs, groups, and rows that come again."""
