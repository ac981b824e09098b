"""From a file or frame to interactions, and from those to splits."""
