"""Arrays in, arrays out: the loops that the time goes into."""
