"""What users pass in: tables, matrices, and the identity of rows."""
