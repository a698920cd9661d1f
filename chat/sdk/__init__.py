"""The routes of LangGraph's SDK, under `/api/langgraph`. They parse, call the engine, and render."""
