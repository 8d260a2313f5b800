"""Views of results for the terminal and HTML. rich is imported only by a run that shows one."""
