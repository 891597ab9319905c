"""Round a matrix into ggml's block formats with GPTQ: each column's error is compensated in later columns."""
