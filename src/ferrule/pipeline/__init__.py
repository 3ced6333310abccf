"""Everything between a dialect and a backend: admission, metering and the output check."""
