"""What the API server knows about objects: their kinds, defaults, validation and field ownership."""
