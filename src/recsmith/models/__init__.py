"""One file a model. `registry` lists them."""
