"""The REST API's conventions, and the routes for workflows."""
