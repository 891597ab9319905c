"""Round a matrix into ggml's own block formats, feeding each error forward into the columns still to come."""
