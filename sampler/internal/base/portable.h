#ifndef KBT_SAMPLER_INTERNAL_BASE_PORTABLE_H_
#define KBT_SAMPLER_INTERNAL_BASE_PORTABLE_H_

// Marks a function that a GPU runs too. One that is constexpr needs no mark.
#ifdef __CUDACC__
#define KBT_PORTABLE __host__ __device__
#else
#define KBT_PORTABLE
#endif

#endif  // KBT_SAMPLER_INTERNAL_BASE_PORTABLE_H_
