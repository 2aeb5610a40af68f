{ global: kbt_*; local: *; };
