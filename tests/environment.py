"""A pytest plugin, so that it runs before Django reads the environment."""

import atexit
import os
import shutil
import tempfile

for name in list(os.environ):
    if name.startswith(("THREADFOLD_", "OPENAI_", "ANTHROPIC_", "LANGSMITH_", "LANGCHAIN_", "EMAIL_URL")):
        del os.environ[name]
os.environ["LANGGRAPH_STRICT_MSGPACK"] = "true"  # as in production
os.environ["THREADFOLD_HOME"] = home = tempfile.mkdtemp(prefix="threadfold-tests-")
atexit.register(shutil.rmtree, home, ignore_errors=True)
