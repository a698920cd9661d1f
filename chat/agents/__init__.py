"""The agents: their graphs, models and middleware."""
