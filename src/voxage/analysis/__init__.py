"""What users ask of a model: records, evaluations and the papers' experiments."""
