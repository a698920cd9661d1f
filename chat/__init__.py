"""What people see and do: messages, branches, agents, clarification and pages."""
