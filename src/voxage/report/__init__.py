"""Records and scores as text, for people and for programs."""
