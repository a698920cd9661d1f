"""The Steps view: what the agent did at each step, and what that adds to the conversation's page."""
