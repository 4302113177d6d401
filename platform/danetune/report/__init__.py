"""What people read: the tables, the Markdown and the terminal."""
