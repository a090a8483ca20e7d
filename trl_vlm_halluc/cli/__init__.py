"""The `trl-vlm-halluc` command: one small file per subcommand."""
