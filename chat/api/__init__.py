"""The REST routes for messages, branches and turns, and the GraphQL queries."""
