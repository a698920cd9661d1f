"""The file formats that can be imported, a module for each."""
