"""How a step and its values are drawn, in the Steps view and in the admin alike. See `templates/drawing/`."""
