"""The systems that turn speech into class scores."""
