"""The neutral request, events and errors that every other package speaks."""
