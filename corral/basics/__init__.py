"""What any part may need: errors, time, retries, redaction and file readers."""
