"""An agent's turn, from the request that starts it to its end."""
