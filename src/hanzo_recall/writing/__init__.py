"""The rules for adding, changing and erasing memories."""
