{ global: llama_*; ggml_backend_sched_*; _Z*common_sampler_*; local: *; };
