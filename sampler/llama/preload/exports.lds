{ global: llama_*; ggml_backend_*; _Z*common_sampler_*; _Z*common_speculative_*; local: *; };
