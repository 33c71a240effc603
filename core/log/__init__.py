"""All that is stored: the lines of a log, snapshots and exports."""
