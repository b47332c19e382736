"""One run at a time on a thread, across threads and processes."""
