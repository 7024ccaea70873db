"""The API server: routing, access, admission, and what each verb does."""
