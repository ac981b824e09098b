"""What a comparison found, as numbers, sentences and a page."""
