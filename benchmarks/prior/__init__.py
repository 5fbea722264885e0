"""The making of the record matcher's prior."""
