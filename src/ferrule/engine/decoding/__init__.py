"""From logits to tokens and events, for one sequence."""
