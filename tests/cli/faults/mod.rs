//! The promises under faults: crashes, budgets, limits and hangs.
