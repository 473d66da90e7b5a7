"""The Host port and its adapters: the only code that knows an agent."""
