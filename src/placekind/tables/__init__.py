"""Tables in and out: files, data frames, and the columns that matter."""
