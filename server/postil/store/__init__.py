"""What the user wrote, in SQLite."""
