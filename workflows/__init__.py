"""Who owns a conversation: workflows, tokens, flags and the API's conventions."""
