"""The article as a Word manuscript, for co-authors to edit and a journal to take."""
