"""The layer that every call goes through: columns, numbers, labels and their checks."""
