{ global: llama_*; posix_spawn; posix_spawnp; execve; execvpe; ggml_backend_*; _Z*common_sampler_*; _Z*common_speculative_*; _Z*get_token_probabilities*; local: *; };
