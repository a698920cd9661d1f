"""A LangChain middleware that lets an agent ask the user a question with options. Imports no Django."""

from chat.agents.clarification import ClarificationMiddleware

__all__ = ["ClarificationMiddleware"]
