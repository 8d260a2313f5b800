"""One function per command, from input blocks to results. The CLI and the API both call these."""
