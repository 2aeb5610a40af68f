{ global: llama_*; _Z*common_sampler_*; local: *; };
