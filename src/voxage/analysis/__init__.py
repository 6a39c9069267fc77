"""What users ask of a model: records, timelines, streams, surveys, scores and experiments."""
