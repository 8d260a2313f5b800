"""Spam filtering on the SpamAssassin public corpus, compared with bogofilter."""
