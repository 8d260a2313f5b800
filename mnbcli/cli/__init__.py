"""The command-line interface: one module per subcommand, and the code that they share."""
