"""Private. All that runs a framework or a process."""
