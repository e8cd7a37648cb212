"""What each process has one of: its connection, its plans, its routes and its claims."""
