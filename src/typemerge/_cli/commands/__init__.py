"""One module per command, each with its click `command`. A module is imported only when its command runs."""
