"""What users call: agents, `run_loop`, conversations, groups and workers."""
