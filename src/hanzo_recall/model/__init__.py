"""What a memory is, and how it becomes a record that any backend can store."""
