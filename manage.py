#!/usr/bin/env python
"""The `threadfold` command, for use in a checkout."""

from config.cli import main

if __name__ == "__main__":
    main()
