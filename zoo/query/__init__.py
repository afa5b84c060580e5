"""What a query asks for, and how candidates answer it."""
