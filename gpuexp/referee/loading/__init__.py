"""From a user's files and names to a problem and its candidate."""
