"""The options that subcommands share, with one module per option group."""
