"""The client behind `ferrule extract`."""
