"""An agent with tools, a context whose fields all have defaults, and a `src` layout."""
