"""Tell a speaker's age and gender from speech."""
