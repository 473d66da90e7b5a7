"""Any other agent, by copy and paste."""
